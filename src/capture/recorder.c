/* The recorder's life: it sets up, runs rounds until the end, and closes the accounts. */
#include "capture/recorder.h"

#include "capture/accounts/gpu.h"
#include "capture/accounts/heap.h"
#include "capture/blame/blame.h"
#include "capture/blame/releases.h"
#include "capture/ending.h"
#include "capture/inject/inject.h"
#include "capture/leaks/scans.h"
#include "capture/segments.h"
#include "capture/sources/channel.h"
#include "capture/sources/counters.h"
#include "capture/sources/engines.h"
#include "capture/sources/perf/perf.h"
#include "capture/sources/ptrace/mending.h"
#include "capture/sources/thread_poller.h"
#include "capture/stacks/namer.h"
#include "capture/stacks/stacks.h"
#include "capture/supervisor.h"
#include "capture/tasks/crashes.h"
#include "capture/tasks/holds.h"
#include "capture/tasks/markers.h"
#include "capture/tasks/phase_socket.h"
#include "symbols/names.h"
#include "wire/preload.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (100 * MILLISECOND)

static void open_channel(struct capture *capture)
{
    struct error reason;
    char *agent = capture->mode != STARTED_BY_LIBRARY ? find_agent(&reason) : NULL;

    if (agent || capture->mode == STARTED_BY_LIBRARY)
        capture->channel = channel_open(capture, &reason);
    if (!capture->channel)
        capture_warn_as(
            capture, WARNING_NO_HEAP, "no agent",
            "Vigil's agent is not in use, so there is no heap profile or timer engine: %s.",
            reason.text);
    free(agent);
}

/* A period that is a little off a round number cannot keep step with a program's own rhythm. */
static int64_t sampling_period(double hz)
{
    return (int64_t)(SECOND / hz *
                     (1.007 + (double)(hash_mix((uint64_t)clock_now()) % 1000) * 1e-5));
}

struct recorder *recorder_new(const struct capture_options *options, const struct run_record *run,
                              const char *folder, struct error *error)
{
    struct recorder *recorder = NEW(struct recorder);
    struct capture *capture = &recorder->capture;
    struct run_record described = *run;
    struct timespec tick = timespec_of(4 * MILLISECOND);

    inheritance_take(&recorder->inheritance);
    forwarding_open(&recorder->forwarding);
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    *capture = (struct capture){
        .options = *options,
        .mode = (enum start_mode)run->mode,
        .origin = clock_now(),
        .cpu_period = sampling_period(options->cpu_hz),
        .wall_period = (int64_t)(SECOND / options->wall_hz),
        .kernel_tick = tick.tv_nsec,
        .tree = &recorder->tree,
        .accounts = &recorder->accounts,
        .has_proc = access("/proc/self/stat", R_OK) == 0,
    };
    described.started = clock_read(CLOCK_REALTIME);
    described.profiles = options->profiles;
    described.cpu_period = capture->cpu_period;
    described.wall_period = capture->wall_period;
    described.heap_rate = options->heap_rate;
    described.cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
    if (!(capture->writer = writer_open(folder, &described, error))) {
        ARRAY_FREE(recorder->inheritance.descriptors);
        free(recorder);
        return NULL;
    }
    recorder->program = xstrdup(run->program);
    recorder->is_recording = true;
    capture->modules = module_set_new();
    capture->stacks = stacks_new(capture);
    capture->heap = heap_new();
    capture->markers = markers_new();
    capture->crashes = crashes_new();
    capture->blame = blame_new();
    capture->releases = releases_new();
    capture->gpu = gpu_new(capture);
    if (!capture->has_proc)
        capture_warn(capture, "no proc",
                     "/proc is not mounted, so waits and resident memory cannot be seen.");
    if (!options->no_agent && (capture->mode != STARTED_BY_ATTACH || options->injects))
        open_channel(capture);
    capture->scans = scans_new(capture);
    return recorder;
}

void recorder_free(struct recorder *recorder)
{
    struct capture *capture = &recorder->capture;

    scans_delete(capture);
    if (recorder->is_recording)
        tree_close(capture, clock_now());
    if (capture->perf)
        perf_close(capture->perf);
    counters_close(capture->counters);
    gpu_delete(capture->gpu);
    forwarding_close(&recorder->forwarding);
    stacks_free(capture->stacks);
    heap_delete(capture->heap);
    markers_delete(capture->markers);
    free(capture->crashes);
    blame_free(capture->blame);
    free(capture->releases);
    module_set_free(capture->modules);
    writer_close(capture->writer);
    /* These let a program that has stopped its recording go on, and it may want the folder again.
     */
    phase_socket_close(capture->phases);
    if (capture->channel)
        channel_close(capture->channel);
    intern_free(&capture->warned);
    map_free(&recorder->rounds.discovery.strangers);
    ARRAY_FREE(recorder->inheritance.descriptors);
    free(recorder->program);
    free(recorder);
}

static void wake_channel(struct capture *capture)
{
    if (capture->channel && !channel_come_alive(capture->channel))
        capture_warn_as(
            capture, WARNING_NO_HEAP, "no agent",
            "Vigil's agent is not in use, because no thread could be started (ulimit -u).");
}

/* Readers take the first process in the recording for the command. */
static void set_root(struct recorder *recorder, const struct process *root)
{
    recorder->tree.root = root->pid;
    writer_mention(recorder->capture.writer, RECORD_PROCESS, root->record.id);
}

int recorder_launch(struct recorder *recorder, const char *program, char *const *arguments,
                    char *const *environment, struct error *error)
{
    struct capture *capture = &recorder->capture;
    struct launch launch = {program, arguments, environment};

    /* Orphans stay descendants, so that they can be waited for, read and accounted. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    forwarding_start_witness(&recorder->forwarding);
    discovery_note_strangers(&recorder->rounds.discovery);
    if (!launch_prepare(&launch, capture, &recorder->forwarding, &recorder->inheritance, error))
        return EXIT_VIGIL_FAILED;

    struct process *root = process_begin(capture, launch.pid, NULL, false, capture->origin);
    struct thread *first = thread_begin(capture, root, launch.pid, capture->origin);

    process_rename(capture, root, recorder->program);
    set_root(recorder, root);
    if (!engines_start(capture, program, error)) {
        launch_abandon(&launch);
        return EXIT_VIGIL_FAILED;
    }
    wake_channel(capture);
    capture->phases = phase_socket_open(getpid());
    holds_begin(capture, first, program);
    if (capture_wants(capture, PROFILE_HEAP) &&
        (!capture->channel || preload_fit(program) == PRELOAD_STATIC) &&
        !file_has_own_heap(program))
        counters_stand_in_for_heap(capture, root, true);
    recorder->out_of_memory_kills = proc_out_of_memory_kills();
    /* Setting up is no part of the program's time. */
    capture->origin = clock_now();
    poller_start_from_now(capture);
    first->idle_since = capture->origin;

    const int failure = launch_release(&launch, &recorder->inheritance);

    if (failure) {
        error_set(error, "cannot run %s: %s%s", program, strerror(failure),
                  failure == ENOENT ? " (its interpreter or loader is missing)" : "");
        return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    recorder->command = launch.pid;
    recorder->has_launched = true;
    recorder->end.ending = ENDING_LEFT_RUNNING;
    return 0;
}

static bool check_access(pid_t pid, struct error *error)
{
    const int64_t group = proc_status_field(pid, pid, "Tgid");

    if (group < 0)
        return FAIL(error, "there is no process %d", pid);
    if (group != pid)
        return FAIL(error, "%d is a thread of process %d; attach to that", pid, (int)group);
    if (pid == getpid())
        return FAIL(error, "Vigil cannot attach to itself");

    const int maps = proc_open("/proc/%d/maps", pid);

    if (maps < 0)
        return FAIL(error, "cannot look into process %d: %s; run Vigil as its user, or as root",
                    pid, strerror(errno));
    close(maps);
    return true;
}

bool recorder_attach(struct recorder *recorder, pid_t pid, struct error *error)
{
    struct capture *capture = &recorder->capture;

    if (!check_access(pid, error))
        return false;

    const struct process *root = discover_process(capture, pid, NULL);

    if (!root)
        return FAIL(error, "process %d has ended", pid);
    set_root(recorder, root);
    recorder->end.ending = ENDING_LEFT_RUNNING;
    wake_channel(capture);
    if (capture->options.injects && !inject_agent(recorder, pid, error))
        return false;
    if (!capture->options.is_on_demand)
        capture->phases = phase_socket_open(pid);
    if (capture->mode == STARTED_BY_ATTACH)
        discover_all(capture);
    if (!engines_start(capture, NULL, error))
        return false;
    ARRAY_EACH (process, recorder->tree.processes) {
        process_read_maps(*process);
        (*process)->record.began = 0;
        process_redefine(capture, *process);
    }
    /* Setting up is no part of the recording. */
    capture->origin = clock_now();
    poller_start_from_now(capture);
    return true;
}

bool recorder_hand_over(struct recorder *recorder, int socket)
{
    return recorder->capture.channel && channel_hand_over(recorder->capture.channel, socket);
}

void recorder_serve(struct recorder *recorder, int socket)
{
    phase_socket_adopt(recorder->capture.phases, socket, (pid_t)recorder->tree.root);
}

struct recorder_access recorder_share(struct recorder *recorder)
{
    return segments_share(&recorder->capture);
}

/* Whoever started a daemon reads that to its end, and would wait for as long as the daemon lives.
 */
static void let_go_of_callers_pipe(void)
{
    struct stat info;

    if (fstat(STDERR_FILENO, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)))
        dup2(STDOUT_FILENO, STDERR_FILENO); /* That is /dev/null. */
}

void recorder_run(struct recorder *recorder)
{
    struct capture *capture = &recorder->capture;
    const int64_t deadline =
        capture->options.duration ? capture->origin + capture->options.duration : INT64_MAX;

    /* The first round would only compete with the program's start. */
    for (int64_t next = clock_now() + MILLISECOND;
         clock_now() < deadline && !ending_has_come(recorder);) {
        supervisor_wait(recorder, MIN(next, deadline));
        next = round_run(capture, &recorder->rounds);
        /* A server of requests lets go of it by itself, once it has written the caller's files. */
        if (capture->mode == STARTED_BY_LIBRARY && !capture->options.is_on_demand &&
            recorder->end.ending != ENDING_LEFT_RUNNING)
            let_go_of_callers_pipe();
    }
    ending_let_descendants_settle(recorder);
}

static bool is_any_being_stopped(const struct tree *tree)
{
    ARRAY_EACH (thread, tree->threads)
        if ((*thread)->is_being_stopped)
            return true;
    return mending_is_under_way(0) || holds_include(0);
}

static void let_go_of_tracees(struct recorder *recorder)
{
    recorder->rounds.trace = INT64_MAX - 1;
    holds_end();
    for (int tries = 0; tries < 2; tries++) {
        for (const int64_t deadline = clock_now() + SECOND;
             is_any_being_stopped(&recorder->tree) && clock_now() < deadline;)
            supervisor_wait(recorder, deadline);
        mending_hurry();
    }
}

static void finish_names(struct recorder *recorder, void (*progress)(size_t addresses_left))
{
    struct namer *namer = stacks_namer(recorder->capture.stacks);

    recorder->was_interrupted = false;
    for (size_t left; (left = namer_collect(namer, PROGRESS_INTERVAL));) {
        writer_flush(recorder->capture.writer);
        progress(left);
        supervisor_wait(recorder, 0);
        if (recorder->was_interrupted) {
            module_set_hurry(recorder->capture.modules);
            namer_give_up(namer);
        }
    }
}

static void scan_the_living(struct recorder *recorder)
{
    struct capture *capture = &recorder->capture;

    if (capture->scans)
        round_handle_events(capture, &recorder->rounds, clock_now());
    scans_ask_of_all(capture);
    while (scans_are_under_way(capture))
        supervisor_wait(recorder, round_run(capture, &recorder->rounds));
    scans_delete(capture);
}

void recorder_finish(struct recorder *recorder, void (*progress)(size_t addresses_left))
{
    struct capture *capture = &recorder->capture;

    scan_the_living(recorder);
    let_go_of_tracees(recorder);
    round_visit_all(capture, &recorder->rounds);

    const int64_t now = clock_now();

    ending_account_for_survivors(recorder);
    markers_leave(capture, NULL, now);
    counters_finish(capture, now);
    tree_close(capture, now);
    gpu_explain(capture);
    recorder->is_recording = false;
    phase_socket_end(capture->phases);
    if (capture->channel && capture->mode == STARTED_BY_RUN) {
        channel_close(capture->channel);
        capture->channel = NULL;
    }
    accounts_close(capture, &recorder->end, now);
    if (capture->perf)
        perf_close(capture->perf);
    capture->perf = NULL;
    capture_add(capture, (struct record){RECORD_END, now, .end = recorder->end});
    if (writer_restore(capture->writer))
        capture_warn_as(capture, WARNING_DELETED, "deleted",
                        "The output folder was deleted during the run, and has been made again. -o "
                        "chooses a safer place.");
    finish_names(recorder, progress);
    writer_flush(capture->writer);
    if (writer_failure(capture->writer)) {
        capture_warn_as(
            capture, WARNING_UNWRITTEN, "disk",
            "The recording could not be written whole (%s); choose another place with -o.",
            strerror(writer_failure(capture->writer)));
    }
    segments_mark(capture, now, true);
}

const struct buffer *recorder_unwritten(const struct recorder *recorder)
{
    return writer_unwritten(recorder->capture.writer);
}

void recorder_confirm_files(struct recorder *recorder)
{
    if (recorder->capture.channel)
        channel_confirm_files(recorder->capture.channel);
}

int recorder_command_status(struct recorder *recorder)
{
    for (supervisor_tend_children(recorder); recorder->command;)
        supervisor_wait(recorder, clock_now() + SECOND);
    return recorder->status;
}
