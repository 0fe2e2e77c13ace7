#include "capture/accounts/heap/history.h"

#include <math.h>

void allocations_add(struct allocations *sum, const struct allocations *part)
{
    sum->objects += part->objects;
    sum->bytes += part->bytes;
    sum->brief_objects += part->brief_objects;
    sum->samples += part->samples;
    sum->variance += part->variance;
}

void allocations_describe(const struct allocations *allocations, struct heap_record *record)
{
    record->objects = allocations->objects;
    record->bytes = allocations->bytes;
    record->error = (int64_t)sqrt(allocations->variance);
    record->brief_objects = allocations->brief_objects;
    record->samples = allocations->samples;
}

static int64_t find_thread(struct heap_history *history, struct writer *writer, const char *program)
{
    const uint32_t index = intern_text(&history->names, program);

    if (index == history->threads.count) {
        struct record process = {RECORD_PROCESS,
                                 .process = {.pid = ID_OF_THE_ENDED, .name = program}};
        struct record thread = {RECORD_THREAD,
                                .thread = {0, writer_define(writer, &process), ID_OF_THE_ENDED}};

        ARRAY_PUSH(history->threads, writer_define(writer, &thread));
    }
    return history->threads.items[index];
}

void heap_history_add(struct heap_history *history, struct capture *capture, const char *program,
                      int64_t site, const struct allocations *total)
{
    struct buffer key = {0};
    struct record record;

    if (!writer_definition(capture->writer, RECORD_SITE, site, &record))
        return;
    record.time = record.id = 0;
    record.site.thread = find_thread(history, capture->writer, program);
    record_encode(&record, &(int64_t){0}, &key);

    const uint32_t index = intern(&history->site_keys, key.bytes, key.size);

    if (index == history->sites.count)
        ARRAY_PUSH(history->sites, (struct ended_site){writer_define(capture->writer, &record)});
    allocations_add(&history->sites.items[index].total, total);
    buffer_free(&key);
}

void heap_history_restate(const struct heap_history *history, struct capture *capture, int64_t time)
{
    ARRAY_EACH (site, history->sites) {
        struct record record = {RECORD_HEAP_STATE, time, .heap = {site->id}};

        allocations_describe(&site->total, &record.heap);
        capture_add(capture, record);
    }
}

void heap_history_free(struct heap_history *history)
{
    intern_free(&history->names);
    intern_free(&history->site_keys);
    ARRAY_FREE(history->threads);
    ARRAY_FREE(history->sites);
}
