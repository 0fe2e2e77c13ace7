#include "capture/rescue.h"

#include "base/file.h"
#include "capture/launch.h"
#include "capture/supervisor.h"
#include "capture/tasks/holds.h"
#include "wire/system/digits.h"

#include <error.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    pid_t owner;
    struct launch plan;
    struct recorder *recorder;
    const char *folder;
    bool has_ended;
    int status;
} rescue;

static void say(const char *problem, const char *outcome)
{
    const char *const parts[] = {"vigil: warning: the recorder ", problem, "; ", outcome, "\n"};

    for (size_t i = 0; i < COUNT(parts); i++)
        write_fully(STDERR_FILENO, parts[i], strlen(parts[i]));
}

static void become_command(const char *problem)
{
    struct recorder *recorder = rescue.recorder;
    const pid_t forked = recorder ? (pid_t)recorder->tree.root : 0;

    say(problem, "the command runs without it");
    if (forked && kill(forked, SIGKILL) == 0)
        waitpid(forked, NULL, 0);
    if (recorder) {
        forwarding_close(&recorder->forwarding);
        inheritance_restore(&recorder->inheritance, &recorder->forwarding);
    }
    execvpe(rescue.plan.program, rescue.plan.arguments, rescue.plan.environment);
}

/* Async-signal-safe, and for any thread. */
static void take_over(const char *problem)
{
    const struct recorder *recorder = rescue.recorder;
    char pid[24], status[24];

    if (getpid() != rescue.owner)
        return;
    if (!rescue.has_ended && !(recorder && recorder->has_launched)) {
        become_command(problem);
        return;
    }
    say(problem, recorder && recorder->command ? "the command runs on, but its profile ends here"
                                               : "the profile may be incomplete");
    holds_abandon();
    print_decimal(pid, recorder ? (uint64_t)recorder->command : 0);
    print_decimal(status, (uint64_t)(recorder ? recorder->status : rescue.status));
    execl(own_command(), "vigil", STAND_BY_COMMAND, pid, status, rescue.folder, (char *)NULL);
}

static void on_fault(int number)
{
    take_over("crashed");
    signal(number, SIG_DFL);
    raise(number);
}

static void on_exhaustion(void)
{
    take_over("ran out of memory");
}

/* A signal that is ignored stays so, for the command to inherit. */
static void catch_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    static char stack[64 << 10];
    const struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    struct sigaction current;

    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < COUNT(faults); i++)
        if (sigaction(faults[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(faults[i], &action, NULL);
}

void rescue_begin(const char *program, char *const *arguments, char *const *environment)
{
    rescue.owner = getpid();
    rescue.plan = (struct launch){program, arguments, environment};
    when_out_of_memory = on_exhaustion;
    /* libdw, the only caller of error(), uses it to end the process when it has no memory. */
    error_print_progname = on_exhaustion;
    catch_faults();
}

void rescue_follow(struct recorder *recorder, const char *folder)
{
    rescue.recorder = recorder;
    rescue.folder = folder;
}

void rescue_end(int status)
{
    rescue.status = status;
    rescue.has_ended = true;
    rescue.recorder = NULL;
    rescue.folder = "";
}

int rescue_wait_for(pid_t command)
{
    struct recorder recorder = {.command = command};

    forwarding_open(&recorder.forwarding);
    forwarding_start_witness(&recorder.forwarding);

    const int status = recorder_command_status(&recorder);

    forwarding_close(&recorder.forwarding);
    return status;
}
