#include "report/export/trace_file.h"

#include "base/text/escape.h"

#include <inttypes.h>

/* No thread has an id as high as this. */
enum { FIRST_SPARE_TID = 1 << 23, NAME_COLUMNS = 200 };

uint32_t trace_add_track(struct trace_file *file, int64_t pid, int64_t tid, char *name)
{
    const uint32_t track = (uint32_t)file->tracks.count;

    ARRAY_PUSH(file->tracks, (struct trace_track){pid, tid ? tid : FIRST_SPARE_TID + track, name});
    return track;
}

static int longest_first(const void *a, const void *b)
{
    const struct trace_slice *left = a, *right = b;
    const int order = COMPARE(right->end - right->start, left->end - left->start);

    return order ? order : COMPARE(left->depth, right->depth);
}

static void keep_longest(struct trace_file *file)
{
    struct trace_budget *budget = file->budget;

    if (file->slices.count <= budget->limit)
        return;
    ARRAY_SORT(file->slices, longest_first);

    const struct trace_slice *first_dropped = &file->slices.items[budget->limit];

    budget->longest_dropped = first_dropped->end - first_dropped->start;
    budget->dropped += file->slices.count - budget->limit;
    file->slices.count = budget->limit;
}

void trace_add_slice(struct trace_file *file, struct trace_slice slice)
{
    if (slice.end - slice.start < file->budget->longest_dropped) {
        file->budget->dropped++;
        return;
    }
    ARRAY_PUSH(file->slices, slice);
    if (file->slices.count >= 2 * file->budget->limit)
        keep_longest(file);
}

/* Where a caller and its callee begin and end together, readers go by their order. */
static int callers_first(const void *a, const void *b)
{
    const struct trace_slice *left = a, *right = b;

    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    return left->track != right->track ? COMPARE(left->track, right->track)
                                       : COMPARE(left->depth, right->depth);
}

static void add_time(struct buffer *out, const char *key, int64_t nanoseconds)
{
    buffer_printf(out, ",\"%s\":%" PRId64, key, nanoseconds / 1000);
    if (nanoseconds % 1000)
        buffer_printf(out, ".%03d", (int)(nanoseconds % 1000));
}

/* The caller closes it. */
static void open_event(struct buffer *out, char kind, const char *name, int64_t pid, int64_t tid)
{
    buffer_printf(out, "%s\n{\"ph\":\"%c\",\"pid\":%" PRId64 ",\"tid\":%" PRId64 ",\"name\":",
                  out->bytes[out->size - 1] == '[' ? "" : ",", kind, pid, tid);
    text_add_json(out, name);
}

static void add_name(struct buffer *out, const char *what, int64_t pid, int64_t tid,
                     const char *name)
{
    open_event(out, 'M', what, pid, tid);
    buffer_add_text(out, ",\"args\":{\"name\":");
    text_add_json(out, name);
    buffer_add_text(out, "}}");
}

static void add_slices(const struct trace_file *file, struct buffer *out)
{
    struct buffer shortened = {0};

    ARRAY_EACH (slice, file->slices) {
        const struct trace_track *track = &file->tracks.items[slice->track];

        shortened.size = 0;
        if (strlen(slice->name) > NAME_COLUMNS)
            text_add_short_name(&shortened, slice->name, NAME_COLUMNS);
        open_event(out, 'X', shortened.size ? buffer_text(&shortened) : slice->name, track->pid,
                   track->tid);
        add_time(out, "ts", slice->start);
        add_time(out, "dur", slice->end - slice->start);
        buffer_printf(out, ",\"cat\":\"%s\"", slice->category);
        if (slice->bytes)
            buffer_printf(out, ",\"args\":{\"bytes\":%" PRId64 "}", slice->bytes);
        buffer_add_byte(out, '}');
    }
    buffer_free(&shortened);
}

void trace_file_write(struct trace_file *file, const char *command, struct buffer *out)
{
    const int64_t first_pid = file->processes.count ? file->processes.items[0].pid : 0;

    keep_longest(file);
    ARRAY_SORT(file->slices, callers_first);
    buffer_add_text(out, "{\"traceEvents\":[");
    ARRAY_EACH (process, file->processes)
        add_name(out, "process_name", process->pid, 0, process->name);
    ARRAY_EACH (track, file->tracks)
        add_name(out, "thread_name", track->pid, track->tid, track->name);
    add_slices(file, out);
    ARRAY_EACH (point, file->points) {
        open_event(out, 'C', point->counter, first_pid, 0);
        add_time(out, "ts", point->time);
        buffer_printf(out, ",\"args\":{\"bytes\":%" PRId64 "}}", point->bytes);
    }
    buffer_add_text(out, "\n],\"otherData\":{\"command\":");
    text_add_json(out, command);
    buffer_printf(out, ",\"dropped_slices\":%zu}}\n", file->budget->dropped);
}

void trace_file_free(struct trace_file *file)
{
    ARRAY_EACH (track, file->tracks)
        free(track->name);
    ARRAY_FREE(file->processes);
    ARRAY_FREE(file->tracks);
    ARRAY_FREE(file->slices);
    ARRAY_FREE(file->points);
}
