/* A segment of a recording, read whole or in part, and the reports that are made of it. */
#include "fuzz.h"

#include "analysis/diagnosis.h"
#include "base/clock.h"
#include "base/map.h"
#include "profile/formats/pprof.h"
#include "recording/chunk.h"
#include "report/page/page.h"
#include "report/svg/flame.h"
#include "report/text/summary.h"

static void report(struct run *run)
{
    const struct terminal plain = {false, false, 100, "", "", "", "", "", "", ""};
    struct findings findings;
    struct buffer out = {0};

    diagnose(run);
    for (size_t i = 0; i < RUN_PROFILE_LIMIT; i++)
        if (run->profiles[i]) {
            pprof_encode(run->profiles[i], &out);
            flame_graph(run->profiles[i], &(struct flame_options){"title", 1, i == RUN_WALL}, &out);
        }
    findings_make(run, &findings);
    summary_text(&findings, "folder", &(file_names){0}, &plain, &out);
    summary_json(&findings, &(file_names){0}, &out);
    summary_benchmarks(run, &out);
    page_write(&findings, false, &out);
    findings_free(&findings);
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct range part = {10 * MILLISECOND, 100 * MILLISECOND, size & 2, size & 4};
    struct reader *reader = reader_new(size & 1 ? &part : &WHOLE_RANGE);
    const int fd = file_holding(data, size);
    struct run *run = NULL;

    if (reader_add_descriptor(reader, fd, size, "input", NULL))
        run = run_read(reader, NULL);
    else
        reader_close(reader);
    close(fd);
    if (run) {
        report(run);
        run_free(run);
    }
    return 0;
}

/* Puts a large or a negative number in the place of one varint. */
static void plant_number(struct buffer *records, uint64_t dice)
{
    const size_t start = dice % records->size;
    const uint64_t power = UINT64_C(1) << (dice >> 32) % 64;
    struct cursor rest = cursor_over(records->bytes + start, records->size - start);
    struct buffer changed = {0};

    cursor_varint(&rest);
    buffer_add(&changed, records->bytes, start);
    buffer_add_varint(&changed, dice >> 40 & 1 ? power - 1 : -power);
    buffer_add(&changed, rest.at, cursor_left(&rest));
    buffer_free(records);
    *records = changed;
}

static void mutate_records(struct buffer *records, uint64_t dice)
{
    enum { GROWTH = 256 };

    buffer_reserve(records, GROWTH);
    if (records->size && dice % 2)
        plant_number(records, hash_mix(dice));
    else
        records->size =
            LLVMFuzzerMutate((uint8_t *)records->bytes, records->size, records->size + GROWTH);
}

/* A changed byte would only fail its chunk's checksum, so most changes are made inside a chunk. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static struct chunk_codec codec;
    const size_t header = sizeof(struct segment_header);
    struct buffer records = {0}, out = {0};
    size_t skipped = 0;

    if (size < header || seed % 32 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    buffer_add(&out, data, header);
    for (struct cursor in = cursor_over(data + header, size - header);
         chunk_unpack_next(&codec, &in, &records, &skipped);) {
        const uint64_t dice = hash_mix(pair_key(seed, (uint32_t)out.size));

        if (dice >> 62)
            mutate_records(&records, dice);
        chunk_pack(&codec, &records, &out);
    }
    size = MIN(out.size, max_size);
    memcpy(data, out.bytes, size);
    buffer_free(&records);
    buffer_free(&out);
    return size;
}
