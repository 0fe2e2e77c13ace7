#include "capture/round.h"

#include "capture/accounts/cpu.h"
#include "capture/accounts/heap.h"
#include "capture/accounts/resident.h"
#include "capture/segments.h"
#include "capture/sources/channel.h"
#include "capture/sources/counters.h"
#include "capture/sources/perf.h"
#include "capture/sources/ptrace.h"
#include "capture/sources/thread_poller.h"
#include "capture/stacks/namer.h"
#include "capture/stacks/stacks.h"

#define FLUSH_INTERVAL (400 * MILLISECOND)
#define LONGEST_NAMING_INTERVAL (100 * MILLISECOND)
#define SHORTEST_MEMORY_INTERVAL (5 * MILLISECOND)
#define LONGEST_MEMORY_INTERVAL (250 * MILLISECOND)

enum {
    MOST_MESSAGES = 1 << 20, /* as many as the largest ring holds */
    MEMORY_READINGS = 40,    /* at least, over the run so far */
    MEMORY_DUTY = 100,
    MARK_DUTY = 10, /* Marks take at most one part in this many of the time. */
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

static void handle_perf_events(struct capture *capture, int64_t until)
{
    while (capture->perf && perf_next_time(capture->perf) <= until)
        perf_handle_next(capture);
}

void round_handle_events(struct capture *capture, struct rounds *rounds, int64_t now)
{
    if (capture->perf)
        perf_refresh(capture->perf);
    counters_refresh(capture->counters);
    for (size_t messages = 0;;) {
        size_t size = 0;
        const struct message *message = capture->channel && messages < MOST_MESSAGES
                                            ? channel_peek(capture->channel, &size)
                                            : NULL;
        const int64_t time = message ? message_time(capture, rounds, message, now) : INT64_MAX;

        while (capture->counters && counters_next_time(capture->counters) <= MIN(time, now)) {
            handle_perf_events(capture, counters_next_time(capture->counters));
            counters_handle_next(capture);
        }
        handle_perf_events(capture, MIN(time, now));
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

static void make_visits_due(struct capture *capture, struct rounds *rounds)
{
    ARRAY_EACH (thread, capture->tree->threads)
        (*thread)->next_visit = 0;
    rounds->visit = 0;
}

static void answer_live_readers(struct capture *capture, struct rounds *rounds, int64_t now)
{
    const int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

    segments_mark(capture, now, false);
    rounds->mark = now + MARK_DUTY * (clock_read(CLOCK_THREAD_CPUTIME_ID) - began);
}

int64_t round_run(struct capture *capture, struct rounds *rounds)
{
    struct live_reader *live_reader = writer_live_reader(capture->writer);
    const bool wants_mark = clock_now() >= rounds->mark && live_reader_take_question(live_reader);
    const int64_t now = clock_now();

    capture->stop_requested |= live_reader_wants_stop(live_reader);
    if (wants_mark && capture_wants(capture, PROFILE_WALL))
        make_visits_due(capture, rounds);
    round_handle_events(capture, rounds, now);
    if (capture->has_proc) {
        discovery_poll(capture, &rounds->discovery, now);
        if (now >= rounds->visit) {
            rounds->visit = poller_visit(capture, now);
            rounds->trace = rounds->trace == INT64_MAX ? now : rounds->trace;
        }
    }
    if (now >= rounds->trace)
        rounds->trace = ptrace_interrupt(capture, now);
    if (capture_wants(capture, PROFILE_CPU))
        accounts_poll(capture, now);
    if (now >= rounds->memory && capture_wants(capture, PROFILE_HEAP))
        rounds->memory = record_memory(capture, now);
    if (now >= rounds->names && namer_wake(stacks_namer(capture->stacks)))
        rounds->names = now + MIN((now - capture->origin) / 4, LONGEST_NAMING_INTERVAL);
    if (wants_mark)
        answer_live_readers(capture, rounds, now);
    if (now >= rounds->flush) {
        namer_collect(stacks_namer(capture->stacks), 0);
        writer_flush(capture->writer);
        segments_tend(capture);
        rounds->flush = now + FLUSH_INTERVAL;
    }
    return MIN(MIN(capture->has_proc ? rounds->visit : INT64_MAX, rounds->trace),
               rounds->mark > now ? MIN(rounds->mark, now + LONGEST_ROUND) : now + LONGEST_ROUND);
}

void round_visit_all(struct capture *capture, struct rounds *rounds)
{
    make_visits_due(capture, rounds);
    rounds->memory = 0;
    round_run(capture, rounds);
}
