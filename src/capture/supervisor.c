#include "capture/supervisor.h"

#include "capture/sources/channel.h"
#include "capture/sources/counters.h"
#include "capture/sources/perf/perf.h"
#include "capture/sources/ptrace/mending.h"
#include "capture/sources/ptrace/ptrace.h"
#include "capture/sources/thread_poller.h"
#include "capture/tasks/crashes.h"
#include "capture/tasks/holds.h"
#include "capture/tasks/phase_socket.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec * MICROSECOND;
}

static void note_command_end(struct recorder *recorder, int status)
{
    const bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;

    recorder->command = 0;
    recorder->status = status;
    recorder->end.status = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
    recorder->end.ending = WIFEXITED(status) ? ENDING_EXIT : ENDING_SIGNAL;
    if (was_killed && proc_out_of_memory_kills() > recorder->out_of_memory_kills)
        recorder->end.ending = ENDING_OUT_OF_MEMORY;
}

/* Its last events are handled, and its clocks read, while it is still a zombie. */
static void reap(struct recorder *recorder, pid_t pid)
{
    struct capture *capture = &recorder->capture;
    struct task_stat stat;
    struct rusage used;
    int status;
    /* A traced thread that dies is reported here first, whoever its parent is. */
    const bool is_child =
        !capture->has_proc || (proc_stat(pid, pid, &stat) && stat.parent == getpid() &&
                               proc_status_field(pid, pid, "Tgid") == pid);

    if (recorder->is_recording) {
        round_handle_events(capture, &recorder->rounds, clock_now());
        if (is_child && tree_process(capture->tree, pid))
            process_end(capture, tree_process(capture->tree, pid), clock_now());
        else if (tree_thread(capture->tree, pid))
            tree_thread(capture->tree, pid)->is_being_stopped = false;
    }
    mending_forget(pid);
    holds_forget(pid);
    if (wait4(pid, &status, __WALL | WNOHANG, &used) != pid)
        return;
    if (pid == recorder->forwarding.witness)
        recorder->forwarding.witness = 0;
    if (!map_remove(&recorder->rounds.discovery.strangers, (uint64_t)pid) &&
        (is_child || pid == recorder->command)) {
        recorder->end.user += nanoseconds(used.ru_utime);
        recorder->end.system += nanoseconds(used.ru_stime);
        recorder->end.peak_resident = MAX(recorder->end.peak_resident, used.ru_maxrss * 1024);
        if (recorder->is_recording && pid != recorder->command && WIFSIGNALED(status))
            crashes_note(capture, NULL, pid, WTERMSIG(status));
    }
    if (pid == recorder->command)
        note_command_end(recorder, status);
}

static void pass_on_signals(struct recorder *recorder)
{
    struct signalfd_siginfo info;

    while (forwarding_next(&recorder->forwarding, &info)) {
        if (info.ssi_signo == SIGCHLD && info.ssi_code > 0)
            continue;
        if (recorder->command)
            forwarding_pass_on(&recorder->forwarding, &info, recorder->command);
        else if (is_request_to_end((int)info.ssi_signo))
            recorder->was_interrupted = true;
        else if (info.ssi_signo == SIGTSTP)
            forwarding_stop(SIGTSTP);
    }
}

static void follow_stop(struct recorder *recorder, int signal)
{
    pass_on_signals(recorder);
    if (!forwarding_should_stop(&recorder->forwarding, signal))
        return;
    if (recorder->is_recording) {
        round_visit_all(&recorder->capture, &recorder->rounds);
        writer_flush(recorder->capture.writer);
    }
    forwarding_stop(signal);
    recorder->forwarding.was_told_to_stop = false;
    if (recorder->is_recording)
        poller_assume_unchanged(&recorder->capture, clock_now());
}

static void handle_trace_stop(struct recorder *recorder, pid_t tid, int stop)
{
    struct capture *capture = recorder->is_recording ? &recorder->capture : NULL;
    const bool is_held = holds_include(tid);

    if (is_held && capture)
        round_handle_events(capture, &recorder->rounds, clock_now());
    if (!is_held || !holds_take_stop(capture, tid, stop))
        ptrace_handle_stop(capture, tid, stop);
}

void supervisor_tend_children(struct recorder *recorder)
{
    for (siginfo_t info = {0};
         waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0 &&
         info.si_pid;
         info.si_pid = 0) {
        if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
            reap(recorder, info.si_pid);
        else if (waitid(P_PID, (id_t)info.si_pid, &info, WSTOPPED | WNOHANG | __WALL) != 0 ||
                 !info.si_pid)
            continue;
        else if (info.si_code == CLD_TRAPPED)
            handle_trace_stop(recorder, info.si_pid, info.si_status);
        else if (info.si_pid == recorder->command)
            follow_stop(recorder, info.si_status);
    }
}

/* What the agent sent through its old memory comes before anything in the new one. */
static void answer_request(struct recorder *recorder, size_t socket)
{
    const int request = channel_take_request(&recorder->capture, socket);

    if (request < 0)
        return;
    round_handle_events(&recorder->capture, &recorder->rounds, clock_now());
    channel_answer_request(&recorder->capture, request);
}

void supervisor_wait(struct recorder *recorder, int64_t deadline)
{
    struct capture *capture = &recorder->capture;
    struct channel *channel = recorder->is_recording ? capture->channel : NULL;
    const struct timespec timeout = timespec_of(MAX(deadline - clock_now(), 0));
    struct pollfd fds[] = {
        {recorder->forwarding.fd, POLLIN},
        {channel ? channel_doorbell_fd(channel) : -1, POLLIN},
        {channel ? channel_listening_fd(channel, 0) : -1, POLLIN},
        {channel ? channel_listening_fd(channel, 1) : -1, POLLIN},
        {channel ? channel_listening_fd(channel, 2) : -1, POLLIN},
        {capture->perf ? perf_wake_fd(capture->perf) : -1, POLLIN},
        {counters_wake_fd(capture->counters), POLLIN},
        {recorder->is_recording ? phase_socket_fd(capture->phases) : -1, POLLIN},
    };

    recorder->rounds.is_socket_silent = ppoll(fds, COUNT(fds), &timeout, NULL) == 0;
    if (fds[0].revents) {
        pass_on_signals(recorder);
        supervisor_tend_children(recorder);
    }
    if (fds[1].revents)
        channel_answer_doorbell(channel);
    for (size_t i = 0; i < CHANNEL_SOCKETS; i++)
        if (fds[2 + i].revents)
            answer_request(recorder, i);
}
