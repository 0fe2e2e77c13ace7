/* Turns a recording's events into slices as it is read.
 *
 * A thread has a track of stacks and, with a wall profile, one of states. Its spans are laid end to
 * end and never overlap, each as long as it weighs in the profile, so the slices add up to the
 * profile's totals. A frame's slice lasts while consecutive spans share it and its callers. */
#include "report/export/trace.h"

#include "analysis/waiting/commands.h"
#include "base/clock.h"
#include "profile/load/run.h"
#include "report/export/trace_file.h"

enum { COUNTER_STEPS = 10000, MOST_STREAM_ROWS = 64 };

/* A track whose slices come from a stack of names that changes over time. */
struct nested_track {
    uint32_t track;
    const char *category;
    ARRAY(struct trace_slice) open; /* the outermost first */
};

struct traced_thread {
    size_t process; /* an index plus one; an exec makes a new one with the same ids */
    struct nested_track stacks, states;
    int64_t cursor;
};

/* In each step of time, a counter keeps its highest value and its last. */
struct counter {
    struct trace_point highest, last;
};

/* Operations that overlap on one stream go on rows of their own. */
struct stream_row {
    uint32_t track;
    int64_t end;
};

typedef ARRAY(struct stream_row) stream_rows;

struct tracer {
    struct run_observer observer; /* first */
    struct trace_file file;
    struct map thread_indexes; /* a pid and a tid, to an index plus one */
    ARRAY(struct traced_thread) threads;
    struct counter heap, resident;
    frame_list frames;
    ARRAY(const char *) names;
    const struct run *run;
    ARRAY(stream_rows) streams;
    struct map pause_tracks; /* by pid, plus one */
};

/* Readers hold times as floating-point microseconds, and only whole ones are sure to nest. */
static int64_t rounded(int64_t time)
{
    return (time + MICROSECOND / 2) / MICROSECOND * MICROSECOND;
}

static void close_slices(struct tracer *tracer, struct nested_track *track, size_t kept,
                         int64_t time)
{
    while (track->open.count > kept) {
        struct trace_slice slice = track->open.items[--track->open.count];

        slice.end = rounded(time);
        if (slice.end > slice.start)
            trace_add_slice(&tracer->file, slice);
    }
}

/* Equal names of one profile are the same pointer. */
static void set_names(struct tracer *tracer, struct nested_track *track, const char *const *names,
                      size_t count, int64_t time)
{
    size_t same = 0;

    while (same < MIN(count, track->open.count) && track->open.items[same].name == names[same])
        same++;
    close_slices(tracer, track, same, time);
    for (size_t depth = same; depth < count; depth++)
        ARRAY_PUSH(track->open,
                   (struct trace_slice){rounded(time), 0, names[depth], track->category,
                                        track->track, (uint32_t)depth});
}

static void close_thread(struct tracer *tracer, struct traced_thread *traced)
{
    close_slices(tracer, &traced->stacks, 0, traced->cursor);
    close_slices(tracer, &traced->states, 0, traced->cursor);
}

static void rename_track(struct tracer *tracer, uint32_t track, char *name)
{
    free(tracer->file.tracks.items[track].name);
    tracer->file.tracks.items[track].name = name;
}

static struct traced_thread *find_thread(struct tracer *tracer, const struct run *run,
                                         const struct run_span *span)
{
    const struct run_thread *thread = span->thread;
    const int64_t pid = run->processes.items[thread->process].pid;
    const uint64_t key =
        pair_key((uint32_t)pid, (uint32_t)(thread->tid ? thread->tid : ~thread->task));
    const long long id = thread->tid ? thread->tid : thread->task;
    const bool has_states = span->kind == RUN_WALL;

    if (!map_get(&tracer->thread_indexes, key)) {
        struct traced_thread added = {
            .stacks = {trace_add_track(&tracer->file, pid, thread->tid, NULL), "stack"}};

        if (has_states)
            added.states =
                (struct nested_track){trace_add_track(&tracer->file, pid, 0, NULL), "state"};
        ARRAY_PUSH(tracer->threads, added);
        map_put(&tracer->thread_indexes, key, tracer->threads.count);
    }

    struct traced_thread *traced =
        &tracer->threads.items[map_get(&tracer->thread_indexes, key) - 1];

    if (traced->process != thread->process + 1) {
        close_thread(tracer, traced);
        traced->process = thread->process + 1;
        rename_track(tracer, traced->stacks.track,
                     thread->tid ? xstrdup(thread->name) : xasprintf("%s %lld", thread->name, id));
        if (has_states)
            rename_track(tracer, traced->states.track,
                         xasprintf("%s %lld state", thread->name, id));
    }
    return traced;
}

static void add_span(struct run_observer *observer, const struct run *run,
                     const struct run_span *span)
{
    struct tracer *tracer = (struct tracer *)observer;

    /* The wall profile has the CPU's samples too. Time that is no one thread's has no track. */
    if (span->kind != (run->facts.profiles & PROFILE_WALL ? RUN_WALL : RUN_CPU) ||
        (!span->thread->tid && span->thread->task <= 0))
        return;

    const struct profile *profile = span->profile;
    const struct sample *sample = &profile->samples.items[span->sample];
    const struct label *state = sample_label(profile, sample, "state");
    struct traced_thread *traced = find_thread(tracer, run, span);
    /* CPU samples come a little early or late. That is no pause. */
    const int64_t slack = span->kind == RUN_CPU ? profile->period / 2 : 0;

    if (span->start > traced->cursor + slack) {
        close_thread(tracer, traced);
        traced->cursor = span->start;
    }
    sample_frames(profile, sample, &tracer->frames);
    tracer->names.count = 0;
    for (size_t i = tracer->frames.count; i--;)
        ARRAY_PUSH(tracer->names, profile_text(profile, tracer->frames.items[i].name));
    set_names(tracer, &traced->stacks, tracer->names.items, tracer->names.count, traced->cursor);
    if (state && span->kind == RUN_WALL)
        set_names(tracer, &traced->states, (const char *[]){profile_text(profile, state->text)}, 1,
                  traced->cursor);
    traced->cursor += span->end - span->start;
}

static void flush_counter(struct tracer *tracer, struct counter *counter)
{
    if (counter->highest.counter)
        ARRAY_PUSH(tracer->file.points, counter->highest);
    if (counter->last.bytes != counter->highest.bytes)
        ARRAY_PUSH(tracer->file.points, counter->last);
    *counter = (struct counter){0};
}

static void add_level(struct run_observer *observer, const struct run *run, const int64_t *series,
                      int64_t time, int64_t value)
{
    struct tracer *tracer = (struct tracer *)observer;
    const bool is_heap = series == run->timeline.heap;
    struct counter *counter = is_heap ? &tracer->heap : &tracer->resident;
    const int64_t step = run->duration / COUNTER_STEPS + 1;

    time = MAX(time, counter->last.time);
    if (time / step != counter->last.time / step)
        flush_counter(tracer, counter);
    counter->last = (struct trace_point){is_heap ? "Heap" : "Resident", time, value};
    if (!counter->highest.counter || value > counter->highest.bytes)
        counter->highest = counter->last;
}

/* A collection stops the program twice, and the runtime gives only the sum. */
static void add_collection(struct run_observer *observer, const struct run_process *process,
                           int64_t time, int64_t pause)
{
    struct tracer *tracer = (struct tracer *)observer;
    uint64_t track = map_get(&tracer->pause_tracks, (uint64_t)process->pid);

    if (!track) {
        track = 1 + trace_add_track(&tracer->file, process->pid, 0, xstrdup("Collections"));
        map_put(&tracer->pause_tracks, (uint64_t)process->pid, track);
    }
    trace_add_slice(&tracer->file, (struct trace_slice){MAX(time - pause, 0), time, "pause", "gc",
                                                        (uint32_t)track - 1});
}

static void add_phases(struct tracer *tracer, const struct run *run)
{
    if (!run->phases.count || !run->processes.count)
        return;

    const uint32_t track =
        trace_add_track(&tracer->file, run->processes.items[0].pid, 0, xstrdup("Phases"));

    ARRAY_EACH (phase, run->phases)
        if (rounded(phase->end) > rounded(phase->start))
            trace_add_slice(&tracer->file,
                            (struct trace_slice){rounded(phase->start), rounded(phase->end),
                                                 phase->name, "phase", track, 0, phase->bytes});
}

static void add_operation(const struct gpu_operation *operation, void *context)
{
    struct tracer *tracer = context;
    const struct run *run = tracer->run;
    const struct gpu_stream *stream = operation->stream;
    stream_rows *rows = ARRAY_AT(tracer->streams, stream - run->gpu.streams.items);
    size_t row = 0;

    while (row < rows->count && rows->items[row].end > operation->start)
        row++;
    if (row == MOST_STREAM_ROWS) {
        tracer->file.budget->dropped++;
        return;
    }
    if (row == rows->count) {
        char *name = xasprintf("GPU stream %s%s, %s", stream->label, row ? " (overlapping)" : "",
                               run->gpu.devices.items[stream->device].name);

        ARRAY_PUSH(*rows, (struct stream_row){trace_add_track(
                              &tracer->file, run->processes.items[stream->process].pid, 0, name)});
    }
    rows->items[row].end = operation->end;
    trace_add_slice(&tracer->file,
                    (struct trace_slice){operation->start, operation->end, operation->method->name,
                                         "gpu", rows->items[row].track, 0, operation->bytes});
}

static void finish(struct tracer *tracer, const struct run *run, struct buffer *out)
{
    struct commands commands;

    tracer->run = run;
    ARRAY_EACH (traced, tracer->threads)
        close_thread(tracer, traced);
    flush_counter(tracer, &tracer->heap);
    flush_counter(tracer, &tracer->resident);
    add_phases(tracer, run);
    if (run->gpu.calls)
        run_each_gpu_operation(run, add_operation, tracer);
    commands_find(run, &commands);
    ARRAY_EACH (process, run->processes)
        if (process->pid)
            ARRAY_PUSH(tracer->file.processes,
                       (struct trace_process){process->pid,
                                              command_brief(&commands, process_text(process))});
    trace_file_write(&tracer->file, run->facts.command, out);
    commands_free(&commands);
}

bool trace_write(const char *recording, struct trace_budget *budget, struct buffer *out,
                 struct error *error)
{
    struct tracer tracer = {{add_span, add_level, add_collection}, {budget}};
    struct run *run = run_load_range(recording, NULL, &WHOLE_RANGE, &tracer.observer, error);
    const bool is_read = run;

    if (run) {
        finish(&tracer, run, out);
        run_free(run);
    }
    ARRAY_EACH (traced, tracer.threads) {
        ARRAY_FREE(traced->stacks.open);
        ARRAY_FREE(traced->states.open);
    }
    ARRAY_EACH (rows, tracer.streams)
        ARRAY_FREE(*rows);
    map_free(&tracer.pause_tracks);
    ARRAY_FREE(tracer.streams);
    ARRAY_FREE(tracer.threads);
    ARRAY_FREE(tracer.frames);
    ARRAY_FREE(tracer.names);
    map_free(&tracer.thread_indexes);
    trace_file_free(&tracer.file);
    return is_read;
}
