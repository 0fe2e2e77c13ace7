/* One codec for every record, driven by a table of each type's shape. */
#include "recording/record.h"

#include "base/array.h"

struct shape {
    size_t numbers, texts;
    struct {
        enum record_type type;
        size_t number;
    } references[RECORD_MAX_REFERENCES];
};

#define INDEX(kind, field) (offsetof(struct kind##_record, field) / sizeof(int64_t))
#define NUMBERS(kind) sizeof(struct kind##_record) / sizeof(int64_t), 0
#define TEXTS_FROM(kind, field) \
    INDEX(kind, field),         \
        (sizeof(struct kind##_record) - offsetof(struct kind##_record, field)) / sizeof(char *)
#define TO(type, kind, field)             \
    {                                     \
        RECORD_##type, INDEX(kind, field) \
    }
#define SAMPLE(kind)                                                              \
    {                                                                             \
        TO(THREAD, kind, thread), TO(STACK, kind, stack), TO(LABEL, kind, labels) \
    }

static const struct shape shapes[RECORD_TYPE_LIMIT] = {
    [RECORD_RUN] = {TEXTS_FROM(run, command)},
    [RECORD_MODULE] = {TEXTS_FROM(module, path)},
    [RECORD_FUNCTION] = {TEXTS_FROM(function, name)},
    [RECORD_LINE] = {NUMBERS(line), {TO(FUNCTION, line, function), TO(LINE, line, outer)}},
    [RECORD_FRAME] = {NUMBERS(frame), {TO(MODULE, frame, module), TO(LINE, frame, line)}},
    [RECORD_STACK] = {NUMBERS(stack), {TO(STACK, stack, caller), TO(FRAME, stack, frame)}},
    [RECORD_PROCESS] = {TEXTS_FROM(process, name)},
    [RECORD_THREAD] = {TEXTS_FROM(thread, name), {TO(PROCESS, thread, process)}},
    [RECORD_LABEL] = {TEXTS_FROM(label, key), {TO(LABEL, label, next)}},
    [RECORD_SITE] = {TEXTS_FROM(site, phase_name), SAMPLE(site)},
    [RECORD_CPU] = {NUMBERS(cpu), SAMPLE(cpu)},
    [RECORD_WALL] = {NUMBERS(wall), SAMPLE(wall)},
    [RECORD_HEAP] = {NUMBERS(heap), {TO(SITE, heap, site)}},
    [RECORD_HEAP_STATE] = {NUMBERS(heap), {TO(SITE, heap, site)}},
    [RECORD_HEAP_TOTAL] = {NUMBERS(heap_total)},
    [RECORD_RESIDENT] = {NUMBERS(resident), {TO(PROCESS, resident, process)}},
    [RECORD_MAPPED] = {NUMBERS(mapped), {TO(PROCESS, mapped, process), TO(STACK, mapped, stack)}},
    [RECORD_PHASE] = {TEXTS_FROM(phase, name)},
    [RECORD_PROCESS_END] = {NUMBERS(process_end), {TO(PROCESS, process_end, process)}},
    [RECORD_COLLECTION] = {NUMBERS(collection), {TO(PROCESS, collection, process)}},
    [RECORD_WARNING] = {TEXTS_FROM(warning, text)},
    [RECORD_END] = {NUMBERS(end)},
    [RECORD_ENGINE] = {TEXTS_FROM(engine, refusal)},
    [RECORD_GPU_STREAM] = {TEXTS_FROM(gpu_stream, device_name), {TO(PROCESS, gpu_stream, process)}},
    [RECORD_GPU_SITE] = {TEXTS_FROM(gpu_site, name), SAMPLE(gpu_site)},
    [RECORD_GPU] = {NUMBERS(gpu), {TO(GPU_SITE, gpu, site), TO(GPU_STREAM, gpu, stream)}},
    [RECORD_SCAN] = {TEXTS_FROM(scan, reason), {TO(PROCESS, scan, process)}},
    [RECORD_LOST] = {NUMBERS(lost), {TO(SITE, lost, site)}},
    [RECORD_SAMPLE] = {NUMBERS(sample), SAMPLE(sample)},
    [RECORD_BLAME] = {NUMBERS(blame),
                      {TO(THREAD, blame, thread), TO(STACK, blame, stack), TO(LABEL, blame, labels),
                       TO(FRAME, blame, lock), TO(THREAD, blame, waiter),
                       TO(STACK, blame, waiter_stack)}},
    [RECORD_WAKE] = {NUMBERS(wake), {TO(THREAD, wake, waiter), TO(THREAD, wake, waker)}},
    [RECORD_DEADLOCK] = {NUMBERS(deadlock),
                         {TO(THREAD, deadlock, thread), TO(STACK, deadlock, stack),
                          TO(FRAME, deadlock, lock), TO(THREAD, deadlock, holder)}},
};

static size_t number_offset(size_t index)
{
    return offsetof(struct record, id) + index * sizeof(int64_t);
}

static size_t text_offset(const struct shape *shape, size_t index)
{
    return number_offset(shape->numbers) + index * sizeof(char *);
}

static int64_t number_of(const struct record *record, size_t index)
{
    int64_t value;

    memcpy(&value, (const char *)record + number_offset(index), sizeof value);
    return value;
}

void record_encode(const struct record *record, int64_t *clock, struct buffer *out)
{
    const struct shape *shape = &shapes[record->type];
    const uint64_t step = (uint64_t)record->time - (uint64_t)*clock;
    size_t numbers = shape->numbers;

    while (numbers > 0 && number_of(record, numbers - 1) == 0)
        numbers--;
    *clock = record->time;
    buffer_add_varint(out, record->type);
    buffer_add_varint(out, step << 1 ^ -(step >> 63));
    buffer_add_varint(out, numbers);
    for (size_t i = 0; i < numbers; i++)
        buffer_add_varint(out, (uint64_t)number_of(record, i));
    buffer_add_varint(out, shape->texts);
    for (size_t i = 0; i < shape->texts; i++) {
        const char *text;

        memcpy(&text, (const char *)record + text_offset(shape, i), sizeof text);
        buffer_add(out, text, text ? strnlen(text, RECORD_MAX_TEXT) : 0);
        buffer_add_byte(out, '\0');
    }
}

static const char *next_text(struct cursor *in)
{
    return cursor_bytes(in, strnlen((const char *)in->at, cursor_left(in)) + 1);
}

bool record_decode(struct cursor *in, int64_t *clock, struct record *record)
{
    const uint64_t type = cursor_varint(in), step = cursor_varint(in);

    memset(record, 0, sizeof *record);
    record->type = type < RECORD_TYPE_LIMIT ? (enum record_type)type : 0;
    record->time = *clock = (int64_t)((uint64_t)*clock + (step >> 1 ^ -(step & 1)));

    const struct shape *shape = &shapes[record->type];

    for (uint64_t i = 0, stored = cursor_varint(in); i < stored && !in->failed; i++) {
        const uint64_t value = cursor_varint(in);

        if (i < shape->numbers)
            memcpy((char *)record + number_offset(i), &value, sizeof value);
    }
    for (uint64_t i = 0, stored = cursor_varint(in); i < MAX(stored, shape->texts) && !in->failed;
         i++) {
        const char *text = i < stored ? next_text(in) : "";

        if (i < shape->texts)
            memcpy((char *)record + text_offset(shape, i), &text, sizeof text);
    }
    return !in->failed;
}

size_t record_references(const struct record *record,
                         struct reference references[RECORD_MAX_REFERENCES])
{
    const struct shape *shape = &shapes[record->type];
    size_t count = 0;

    for (size_t i = 0; i < RECORD_MAX_REFERENCES && shape->references[i].type; i++) {
        const int64_t id = number_of(record, shape->references[i].number);

        if (id)
            references[count++] = (struct reference){shape->references[i].type, id};
    }
    return count;
}

const char *engine_name(enum engine_kind engine)
{
    static const char *const names[ENGINE_LIMIT] = {"none", "perf", "timer", "ptrace"};

    return names[engine];
}

const char *gpu_api_name(enum gpu_api api)
{
    return api == GPU_API_CUDA ? "CUDA" : "OpenCL";
}

const char *gpu_kind_name(enum gpu_kind kind)
{
    static const char *const names[GPU_KIND_LIMIT] = {"kernel", "copy", "fill", "other"};

    return names[kind];
}

const char *thread_state_name(enum thread_state state)
{
    static const char *const names[STATE_LIMIT] = {
        "running", "runnable", "sleep", "lock", "io", "poll", "child", "stopped", "other", "gil"};

    return names[state];
}

const char *wait_cause_name(enum wait_cause cause)
{
    static const char *const names[CAUSE_LIMIT] = {"futex",     "mutex",     "rwlock", "gil",
                                                   "condition", "semaphore", "join",   "child",
                                                   "pipe",      "socket"};

    return names[cause];
}

const char *descriptor_kind_name(enum descriptor_kind kind)
{
    static const char *const names[DESCRIPTOR_LIMIT] = {"",       "file",     "pipe",
                                                        "socket", "terminal", "other"};

    return names[kind];
}
