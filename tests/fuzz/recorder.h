/* A recorder that no process feeds. It costs more to make than an input does to try, so one serves
 * many, each as a process of its own. What it has recorded by then must be readable. */
#ifndef VIGIL_TESTS_FUZZ_RECORDER_H
#define VIGIL_TESTS_FUZZ_RECORDER_H

#include "fuzz.h"

#include "capture/segments.h"
#include "capture/supervisor.h"
#include "profile/load/run.h"

enum { NO_SUCH_PID = 1 << 23, INPUTS_A_RECORDER = 200 };

struct trial {
    struct recorder *recorder;
    struct live_reader *live_reader;
    struct hold hold;
    size_t inputs;
};

static inline struct capture *trial_begin(struct trial *trial, unsigned profiles, bool has_agent)
{
    const struct capture_options options = {profiles, .cpu_hz = 499, .wall_hz = 99,
                                            .no_agent = !has_agent};
    const struct run_record facts = {.mode = STARTED_BY_LIBRARY, .program = "fuzz"};

    *trial = (struct trial){recorder_new(&options, &facts, NULL, NULL)};
    trial->live_reader = segments_share(&trial->recorder->capture).live_reader;
    /* libFuzzer finds hangs with a signal. */
    forwarding_restore_signals(&trial->recorder->forwarding);
    live_reader_hold(trial->live_reader, &trial->hold);
    return &trial->recorder->capture;
}

static inline void ignore_progress(size_t addresses_left)
{
    (void)addresses_left;
}

static inline void trial_end(struct trial *trial)
{
    recorder_finish(trial->recorder, ignore_progress);

    struct run *run = run_read(live_reader_read(trial->live_reader, &WHOLE_RANGE, 0, NULL), NULL);

    REQUIRE(run && run->is_finished && !run->damaged_bytes);
    run_free(run);
    live_reader_release(trial->live_reader, &trial->hold);
    recorder_free(trial->recorder);
    *trial = (struct trial){0};
}

static inline struct capture *shared_capture(void)
{
    static struct trial trial;

    if (trial.inputs == INPUTS_A_RECORDER)
        trial_end(&trial);
    if (!trial.recorder)
        trial_begin(&trial, PROFILE_CPU | PROFILE_WALL | PROFILE_HEAP, false);
    trial.inputs++;
    return &trial.recorder->capture;
}

/* The first thread of a process that has `file` mapped whole at `start`, unless that is NULL. */
static inline struct thread *begin_process(struct capture *capture, pid_t pid, const char *file,
                                           uint64_t start)
{
    struct process *process = process_begin(capture, pid, NULL, false, clock_now());

    if (file)
        address_space_map(process->space,
                          &(struct code_mapping){0, start, start + (64 << 20), 0, file});
    process->space_is_known = true;
    process->next_maps_read = INT64_MAX;
    return thread_begin(capture, process, pid, clock_now());
}

#endif
