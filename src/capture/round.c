#include "capture/round.h"

#include "base/duty.h"
#include "capture/accounts/heap.h"
#include "capture/accounts/resident.h"
#include "capture/leaks/scans.h"
#include "capture/segments.h"
#include "capture/sources/channel.h"
#include "capture/sources/clock_poller.h"
#include "capture/sources/counters.h"
#include "capture/sources/heap_levels.h"
#include "capture/sources/perf/perf.h"
#include "capture/sources/ptrace/ptrace.h"
#include "capture/sources/thread_poller.h"
#include "capture/stacks/namer.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/phase_socket.h"

#define LONGEST_QUIET_ROUND (50 * MILLISECOND)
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

/* One pass over the sources. */
struct pass {
    struct capture *capture;
    struct rounds *rounds;
    int64_t now;
    const struct message *message; /* the agents' next */
    size_t message_size, messages;
};

static int64_t step_perf(struct pass *pass, int64_t due)
{
    struct perf *perf = pass->capture->perf;

    if (due)
        perf_handle_next(pass->capture);
    else if (perf)
        perf_refresh(perf);
    return perf ? perf_next_time(perf) : INT64_MAX;
}

static int64_t step_counters(struct pass *pass, int64_t due)
{
    if (due)
        counters_handle_next(pass->capture);
    else
        counters_refresh(pass->capture->counters);
    return counters_next_time(pass->capture->counters);
}

static int64_t step_agents(struct pass *pass, int64_t due)
{
    struct capture *capture = pass->capture;

    if (due) {
        if (!agent_message_handle(capture, pass->message, pass->message_size, due))
            channel_note_damage(capture->channel);
        channel_consume(capture->channel);
        pass->rounds->last_message = due;
    }
    if (!capture->channel || pass->messages++ == MOST_MESSAGES ||
        !(pass->message = channel_peek(capture->channel, &pass->message_size)))
        return INT64_MAX;

    const int64_t time = pass->message->time;

    /* It is wrong if the program scribbles, or lives in a time namespace. */
    return time < capture->origin || (time > pass->now && time > clock_now())
               ? MAX(pass->rounds->last_message, pass->now - LONGEST_ROUND)
               : time;
}

static int64_t step_phases(struct pass *pass, int64_t due)
{
    if (due)
        phase_socket_handle(pass->capture);
    return pass->rounds->is_socket_silent ? INT64_MAX
                                          : phase_socket_receive(pass->capture->phases, pass->now);
}

/* Who has events. Each handles the one that it last announced, whose time is `due`, and returns the
 * time of its next, or INT64_MAX. A pass starts it with a `due` of 0. The first wins a tie. */
static int64_t (*const sources[])(struct pass *pass, int64_t due) = {
    step_perf,
    step_counters,
    step_agents,
    step_phases,
};

void round_handle_events(struct capture *capture, struct rounds *rounds, int64_t now)
{
    struct pass pass = {capture, rounds, now};
    int64_t next[COUNT(sources)];

    for (size_t i = 0; i < COUNT(sources); i++)
        next[i] = sources[i](&pass, 0);
    for (;;) {
        size_t first = 0;

        for (size_t i = 1; i < COUNT(sources); i++)
            first = next[i] < next[first] ? i : first;
        if (next[first] > now)
            break;
        runtimes_set_moment(next[first]);
        next[first] = sources[first](&pass, MAX(next[first], 1));
    }
    runtimes_set_moment(0);
    rounds->is_socket_silent = false;
    if (capture->channel)
        channel_tend(capture, now);
}

static int64_t record_memory(struct capture *capture, int64_t now)
{
    const int64_t began = duty_begin();
    const int64_t usual =
        MIN(MAX((now - capture->origin) / MEMORY_READINGS, SHORTEST_MEMORY_INTERVAL),
            LONGEST_MEMORY_INTERVAL);

    heap_levels_poll(capture, NULL, now);
    heap_flush(capture, now);
    ARRAY_EACH (process, capture->tree->processes)
        resident_record(capture, *process, now);
    return MAX(now + usual, MIN(duty_due(now, began, MEMORY_DUTY), now + FLUSH_INTERVAL));
}

static void make_visits_due(struct capture *capture, struct rounds *rounds)
{
    poller_make_all_due(capture);
    rounds->visit = 0;
}

static void answer_live_readers(struct capture *capture, struct rounds *rounds, int64_t now)
{
    const int64_t began = duty_begin();

    segments_mark(capture, now, false);
    rounds->mark = duty_due(now, began, MARK_DUTY);
}

/* Agents ring when their ring fills. Perf's rings are only as large as a round needs. */
static int64_t longest_pause(const struct capture *capture)
{
    return capture->perf || capture->counters || !is_everything_reported(capture->tree)
               ? LONGEST_ROUND
               : LONGEST_QUIET_ROUND;
}

int64_t round_run(struct capture *capture, struct rounds *rounds)
{
    struct live_reader *live_reader = writer_live_reader(capture->writer);
    const bool wants_mark = clock_now() >= rounds->mark && live_reader_take_question(live_reader);
    int64_t now = clock_now();

    capture->stop_requested |= live_reader_wants_stop(live_reader);
    if (wants_mark && capture_wants(capture, PROFILE_WALL))
        make_visits_due(capture, rounds);
    round_handle_events(capture, rounds, now);
    if (scans_stop_threads(capture))
        round_handle_events(capture, rounds, now = clock_now());
    scans_tend(capture);
    if (capture->has_proc) {
        discovery_poll(capture, &rounds->discovery, now);
        if (now >= rounds->visit) {
            rounds->visit = poller_visit(capture, now);
            rounds->trace = rounds->trace == INT64_MAX ? now : rounds->trace;
        }
    }
    if (now >= rounds->trace)
        rounds->trace = ptrace_interrupt(capture, now);
    if (now >= rounds->cpu && capture_wants(capture, PROFILE_CPU))
        rounds->cpu = clocks_poll(capture, now);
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
               MIN(rounds->mark > now ? rounds->mark : INT64_MAX, now + longest_pause(capture)));
}

void round_visit_all(struct capture *capture, struct rounds *rounds)
{
    make_visits_due(capture, rounds);
    rounds->memory = 0;
    round_run(capture, rounds);
}
