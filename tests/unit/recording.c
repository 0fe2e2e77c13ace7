/* The recording's codec, its behaviour under damage, and the loader on records that make no sense.
 */
#include "analysis/diagnosis.h"
#include "base/array.h"
#include "base/file.h"
#include "profile/load/run.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "report/text/summary.h"

#include <setjmp.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

enum { CHUNKS = 6, SAMPLES_A_CHUNK = 5, WEIGHT = 1000 };

static char folder[] = "/tmp/vigil-unit-XXXXXX";
static char segments[2][64];

static uint64_t draw(void)
{
    static uint64_t counter;

    return hash_mix(hash_mix(++counter));
}

static int remove_segments(void **state)
{
    (void)state;
    unlink(segments[0]);
    unlink(segments[1]);
    return 0;
}

/* Decoding made-up bytes gives a record of any type with every field filled. */
static struct record random_record(bool small_numbers)
{
    static const char *const texts[] = {"",         "main",        "a\nb",
                                        "\xff\xfe", "[truncated]", "operator new"};
    static struct buffer bytes;
    struct record record;

    bytes.size = 0;
    buffer_add_varint(&bytes, 1 + draw() % (RECORD_TYPE_LIMIT - 1));
    buffer_add_varint(&bytes, draw() % 4000000000 * 2);
    buffer_add_varint(&bytes, 20);
    for (int i = 0; i < 20; i++)
        buffer_add_varint(&bytes,
                          small_numbers && draw() % 10 ? draw() % 6 : draw() >> draw() % 64);
    buffer_add_varint(&bytes, 8);
    for (int i = 0; i < 8; i++) {
        const char *text = texts[draw() % COUNT(texts)];

        buffer_add(&bytes, text, strlen(text) + 1);
    }

    struct cursor in = cursor_over(bytes.bytes, bytes.size);

    assert_true(record_decode(&in, &(int64_t){0}, &record) && cursor_left(&in) == 0);
    return record;
}

static void every_record_survives_a_round_trip(void **state)
{
    struct buffer first = {0}, second = {0};

    (void)state;
    for (int i = 0; i < 5000; i++) {
        const struct record record = random_record(false);
        struct record copy;

        first.size = second.size = 0;
        record_encode(&record, &(int64_t){77}, &first);

        struct cursor in = cursor_over(first.bytes, first.size),
                      cut = cursor_over(first.bytes, draw() % first.size);

        assert_false(record_decode(&cut, &(int64_t){77}, &copy));
        assert_true(record_decode(&in, &(int64_t){77}, &copy));
        assert_true(copy.type == record.type && copy.time == record.time);
        record_encode(&copy, &(int64_t){77}, &second);
        assert_int_equal(first.size, second.size);
        assert_memory_equal(first.bytes, second.bytes, first.size);
    }
    buffer_free(&first);
    buffer_free(&second);
}

static void unknown_types_are_skipped_and_missing_fields_are_empty(void **state)
{
    static const char bytes[] = "\x7f\x02\x01\x05\x01new\0"
                                "\x08\x02\x01\x09\x00";
    struct cursor in = cursor_over(bytes, sizeof bytes - 1);
    struct record record;
    int64_t clock = 0;

    (void)state;
    assert_true(record_decode(&in, &clock, &record) && record.type == 0);
    assert_true(record_decode(&in, &clock, &record) && record.type == RECORD_THREAD);
    assert_true(record.time == 2 && record.thread.id == 9 && record.thread.tid == 0);
    assert_string_equal(record.thread.name, "");
}

static struct writer *open_writer(void)
{
    struct writer *writer =
        writer_open(folder, &(struct run_record){.profiles = PROFILE_CPU, .program = "p"}, NULL);

    assert_non_null(writer);
    return writer;
}

static struct record define_sample(struct writer *writer)
{
    const int64_t process =
        writer_define(writer, &(struct record){RECORD_PROCESS, .process = {.pid = 1, .name = "p"}});
    const int64_t thread =
        writer_define(writer, &(struct record){RECORD_THREAD, .thread = {.process = process}});
    const int64_t function =
        writer_define(writer, &(struct record){RECORD_FUNCTION, .function = {.name = "work"}});
    const int64_t line =
        writer_define(writer, &(struct record){RECORD_LINE, .line = {.function = function}});
    const int64_t frame =
        writer_define(writer, &(struct record){RECORD_FRAME, .frame = {.line = line}});
    const int64_t stack =
        writer_define(writer, &(struct record){RECORD_STACK, .stack = {.frame = frame}});

    return (struct record){RECORD_CPU, 5, .cpu = {thread, stack, 0, WEIGHT, 1}};
}

/* `ends` gets the size of the file after each chunk of samples. */
static void write_chunks(struct buffer *content, size_t ends[CHUNKS])
{
    struct writer *writer = open_writer();
    const struct record sample = define_sample(writer);

    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        for (int i = 0; i < SAMPLES_A_CHUNK; i++)
            writer_add(writer, &sample);
        writer_flush(writer);
        ends[chunk] = writer_segment(writer).size;
    }
    writer_close(writer);
    assert_true(file_read(segments[0], 1 << 20, content, NULL));
}

static int64_t load_samples(size_t *damage)
{
    struct run *run = run_load(folder, NULL);
    const int64_t samples =
        run && run->profiles[RUN_CPU] ? profile_total(run->profiles[RUN_CPU], SAMPLES_COLUMN) : 0;

    *damage = run ? run->damaged_bytes : 1;
    if (run)
        run_free(run);
    return samples;
}

static void a_cut_at_any_byte_keeps_every_whole_chunk(void **state)
{
    struct buffer content = {0};
    size_t ends[CHUNKS], damage;

    (void)state;
    write_chunks(&content, ends);
    for (size_t size = 0, whole = 0; size <= content.size; size++) {
        whole += whole < CHUNKS && size == ends[whole];
        assert_true(file_write(segments[0], content.bytes, size, NULL));
        assert_int_equal(load_samples(&damage), whole * SAMPLES_A_CHUNK);
        assert_true(whole == 0 || (damage == 0) == (size == ends[whole - 1]));
    }
    buffer_free(&content);
}

static void a_damaged_byte_costs_only_its_chunk(void **state)
{
    enum { AFTER_VERSION = 12 };
    struct buffer content = {0};
    size_t ends[CHUNKS], damage;

    (void)state;
    write_chunks(&content, ends);
    for (size_t at = AFTER_VERSION; at < content.size; at++) {
        content.bytes[at] ^= 0x10;
        assert_true(file_write(segments[0], content.bytes, content.size, NULL));
        assert_in_range(load_samples(&damage), (CHUNKS - 1) * SAMPLES_A_CHUNK,
                        CHUNKS * SAMPLES_A_CHUNK);
        assert_true(damage > 0);
        content.bytes[at] ^= 0x10;
    }
    buffer_free(&content);
}

static void a_segment_can_be_read_without_the_one_before(void **state)
{
    struct writer *writer = open_writer();
    const struct record sample = define_sample(writer);

    (void)state;
    writer_add(writer, &sample);
    writer_next_segment(writer, 0);
    writer_add(writer, &sample);
    writer_close(writer);
    unlink(segments[0]);

    struct run *run = run_load(folder, NULL);

    assert_non_null(run);

    const struct profile *cpu = run->profiles[RUN_CPU];

    assert_int_equal(profile_total(cpu, TIME_COLUMN), WEIGHT);
    assert_string_equal(profile_text(cpu, cpu->functions.items[0].name), "work");
    assert_string_equal(run->facts.program, "p");
    run_free(run);
}

static void records_that_make_no_sense_still_give_a_summary(void **state)
{
    const struct terminal terminal = terminal_of(-1);
    struct buffer text = {0};

    for (int round = 0; round < 150; round++) {
        struct writer *writer = open_writer();
        struct findings findings;

        for (int i = 0; i < 300; i++) {
            const struct record record = random_record(true);

            writer_add(writer, &record);
        }
        writer_close(writer);

        struct run *run = run_load(folder, NULL);

        assert_non_null(run);
        diagnose(run);
        findings_make(run, &findings);
        text.size = 0;
        summary_text(&findings, "out", &(file_names){0}, &terminal, &text);
        summary_json(&findings, &(file_names){0}, &text);
        summary_benchmarks(run, &text);
        assert_non_null(strstr(buffer_text(&text), "\"warnings\""));
        assert_true(profile_sums_fit(run->profiles[RUN_CPU]));
        findings_free(&findings);
        run_free(run);
        remove_segments(state);
    }
    buffer_free(&text);
}

static void a_period_of_years_is_not_believed(void **state)
{
    const int64_t years = INT64_C(1) << 59;
    const struct run_record facts = {
        .profiles = PROFILE_CPU | PROFILE_WALL, .cpu_period = years, .wall_period = years};

    (void)state;
    writer_close(writer_open(folder, &facts, NULL));

    struct run *run = run_load(folder, NULL);

    diagnose(run);
    assert_in_range(run->profiles[RUN_CPU]->period, 1, 1000000000);
    assert_in_range(run->profiles[RUN_WALL]->period, 1, 1000000000);
    run_free(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_record_survives_a_round_trip),
        cmocka_unit_test(unknown_types_are_skipped_and_missing_fields_are_empty),
        cmocka_unit_test_teardown(a_cut_at_any_byte_keeps_every_whole_chunk, remove_segments),
        cmocka_unit_test_teardown(a_damaged_byte_costs_only_its_chunk, remove_segments),
        cmocka_unit_test_teardown(a_segment_can_be_read_without_the_one_before, remove_segments),
        cmocka_unit_test_teardown(records_that_make_no_sense_still_give_a_summary, remove_segments),
        cmocka_unit_test_teardown(a_period_of_years_is_not_believed, remove_segments),
    };

    if (!mkdtemp(folder))
        return 1;
    for (size_t i = 0; i < COUNT(segments); i++)
        snprintf(segments[i], sizeof segments[i], "%s/%06zu.segment", folder, i + 1);

    const int failures = cmocka_run_group_tests(tests, NULL, NULL);

    rmdir(folder);
    return failures;
}
