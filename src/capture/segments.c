#include "capture/segments.h"

#include "base/text/units.h"
#include "capture/accounts/heap.h"
#include "capture/accounts/resident.h"
#include "capture/accounts/wall.h"
#include "capture/blame/blame.h"
#include "capture/sources/channel.h"
#include "capture/stacks/namer.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/markers.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* A range is read from the start of its segment, so they are smaller while anyone reads. */
enum { USUAL_SIZE = 8 << 20, SIZE_WHILE_READ = 256 << 10, PARTS_KEPT = 8 };

/* A segment is at least so many times the size of what it repeats. */
enum { USUAL_GROWTH = 4, GROWTH_WHEN_BOUNDED = 2 };

/* The recorder sleeps on every signal, and makes nothing of one from itself. */
static void wake_recorder(void)
{
    kill(getpid(), SIGURG);
}

struct recorder_access segments_share(struct capture *capture)
{
    struct live_reader *live_reader = writer_live_reader(capture->writer);
    char program[32];

    snprintf(program, sizeof program, "/proc/%d/exe", (pid_t)capture->tree->root);
    live_reader_begin(live_reader, capture->origin, wake_recorder);
    return (struct recorder_access){
        live_reader, heap_watches(capture->heap), (pid_t)capture->tree->root,
        capture->channel ? channel_request_key(capture->channel) : (struct request_key){0},
        capture->channel || file_has_own_heap(program)};
}

static int64_t wanted_size(const struct capture *capture)
{
    const int64_t size =
        live_reader_is_in_use(writer_live_reader(capture->writer)) ? SIZE_WHILE_READ : USUAL_SIZE;

    return capture->options.keep.size ? MIN(size, capture->options.keep.size / PARTS_KEPT) : size;
}

static bool is_full(const struct capture *capture, int64_t time)
{
    const struct keep *keep = &capture->options.keep;
    const struct segment_state segment = writer_segment(capture->writer);
    const size_t growth = keep->size ? GROWTH_WHEN_BOUNDED : USUAL_GROWTH;

    if (keep->duration && time - segment.start >= keep->duration / PARTS_KEPT)
        return true;
    return (int64_t)segment.size >= wanted_size(capture) &&
           segment.unpacked >= growth * segment.repeated;
}

static void begin_next(struct capture *capture, int64_t now)
{
    const struct process *root = tree_process(capture->tree, (pid_t)capture->tree->root);

    heap_flush(capture, now);
    if (!writer_next_segment(capture->writer, now - capture->origin))
        return;
    if (root)
        writer_mention(capture->writer, RECORD_PROCESS, root->record.id);
    markers_restate(capture);
    heap_restate(capture, now);
    ARRAY_EACH (process, capture->tree->processes)
        resident_restate(capture, *process, now);
    writer_end_opening(capture->writer);
}

void segments_tend(struct capture *capture)
{
    const struct keep keep = capture->options.keep;
    const int64_t now = clock_now();

    if (writer_failure(capture->writer) == 0 && is_full(capture, now - capture->origin))
        begin_next(capture, now);
    if (!keep.duration && !keep.size)
        return;

    const int64_t size = (int64_t)writer_segment(capture->writer).size;
    /* The open segment grows until the next flush. */
    const int64_t room = size + wanted_size(capture);

    live_reader_drop_segments(writer_live_reader(capture->writer), keep, now - capture->origin,
                              room);
    if (keep.size && size > keep.size / 2 && !capture->options.is_on_demand)
        capture_warn(capture, "keep",
                     "The recording outgrew --keep %s: one segment, with the live heap and the "
                     "stacks in use, takes %s.",
                     format_bytes(keep.size).text, format_bytes(size).text);
}

void segments_mark(struct capture *capture, int64_t now, bool is_last)
{
    if (!is_last) {
        heap_flush(capture, now);
        ARRAY_EACH (thread, capture->tree->threads) {
            wall_write_span(capture, *thread);
            blame_flush(capture, *thread, now);
        }
        runtimes_flush(capture, now);
    }

    const size_t unnamed = namer_collect(stacks_namer(capture->stacks), 0);

    writer_flush(capture->writer);

    const struct segment_state segment = writer_segment(capture->writer);

    live_reader_answer(writer_live_reader(capture->writer),
                       &(struct mark){now - capture->origin, segment.number, segment.size, unnamed,
                                      writer_failure(capture->writer), is_last});
}
