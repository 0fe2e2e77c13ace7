#include "capture/round.h"

#include "capture/accounts.h"
#include "capture/channel.h"
#include "capture/heap.h"
#include "capture/markers.h"
#include "capture/namer.h"
#include "capture/perf.h"
#include "capture/poller.h"
#include "capture/resident.h"
#include "capture/stacks.h"
#include "capture/tracer.h"

#define LONGEST_ROUND (20 * MILLISECOND)
#define FLUSH_INTERVAL (400 * MILLISECOND)
#define SHORTEST_MEMORY_INTERVAL (5 * MILLISECOND)
#define LONGEST_MEMORY_INTERVAL (250 * MILLISECOND)

enum {
    MOST_MESSAGES = 1 << 20, /* as many as the largest ring holds */
    MEMORY_READINGS = 40,    /* at least, over the run so far */
    MEMORY_DUTY = 50,
    SEGMENT_SIZE = 64 << 20,
};

/* A message's time is wrong if the program scribbles, or lives in a time namespace. */
static int64_t message_time(const struct capture *capture, const struct rounds *rounds,
                            const struct message *message, int64_t now)
{
    const int64_t time = message->time;

    return time < capture->origin || (time > now && time > clock_now())
               ? MAX(rounds->last_event, now - LONGEST_ROUND)
               : time;
}

void round_handle_events(struct capture *capture, struct rounds *rounds, int64_t now)
{
    if (capture->perf)
        perf_refresh(capture->perf);
    for (size_t messages = 0;;) {
        size_t size = 0;
        const struct message *message = capture->channel && messages < MOST_MESSAGES
                                            ? channel_peek(capture->channel, &size)
                                            : NULL;
        const int64_t time = message ? message_time(capture, rounds, message, now) : INT64_MAX;

        while (capture->perf && perf_next_time(capture->perf) <= MIN(time, now))
            perf_handle_next(capture);
        if (time > now)
            break;
        if (!agent_message_handle(capture, message, size, time))
            channel_note_damage(capture->channel);
        channel_consume(capture->channel);
        rounds->last_event = time;
        messages++;
    }
    if (capture->channel)
        channel_tend(capture, now);
}

static int64_t record_memory(struct capture *capture, int64_t now)
{
    const int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    const int64_t usual =
        MIN(MAX((now - capture->origin) / MEMORY_READINGS, SHORTEST_MEMORY_INTERVAL),
            LONGEST_MEMORY_INTERVAL);

    heap_flush(capture, now);
    ARRAY_EACH (process, capture->tree->processes)
        resident_record(capture, *process, now);
    return now + MAX(usual, MIN(MEMORY_DUTY * (clock_read(CLOCK_THREAD_CPUTIME_ID) - began),
                                FLUSH_INTERVAL));
}

static void flush(struct capture *capture, int64_t now)
{
    namer_collect(stacks_namer(capture->stacks), 0);
    writer_flush(capture->writer);
    if (writer_segment_size(capture->writer) >= SEGMENT_SIZE && !writer_failure(capture->writer)) {
        writer_next_segment(capture->writer);
        markers_restate(capture);
        heap_restate(capture, now);
    }
}

int64_t round_run(struct capture *capture, struct rounds *rounds)
{
    const int64_t now = clock_now();

    round_handle_events(capture, rounds, now);
    if (capture->has_proc) {
        discovery_poll(capture, &rounds->discovery, now);
        if (now >= rounds->visit) {
            rounds->visit = poller_visit(capture, now);
            rounds->trace = rounds->trace == INT64_MAX ? now : rounds->trace;
        }
    }
    if (now >= rounds->trace)
        rounds->trace = tracer_interrupt(capture, now);
    if (capture_wants(capture, PROFILE_CPU))
        accounts_poll(capture, now);
    if (now >= rounds->memory && capture_wants(capture, PROFILE_HEAP))
        rounds->memory = record_memory(capture, now);
    if (now >= rounds->flush) {
        flush(capture, now);
        rounds->flush = now + FLUSH_INTERVAL;
    }
    return MIN(MIN(capture->has_proc ? rounds->visit : INT64_MAX, rounds->trace),
               now + LONGEST_ROUND);
}

void round_visit_all(struct capture *capture, struct rounds *rounds)
{
    ARRAY_EACH (thread, capture->tree->threads)
        (*thread)->next_visit = 0;
    rounds->visit = rounds->memory = 0;
    round_run(capture, rounds);
}
