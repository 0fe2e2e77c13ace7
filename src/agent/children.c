/* Only a process's parent learns how it ended, so the parent's agent reports a death by a signal.
 */
#include "agent/agent.h"
#include "agent/loader/real.h"

void children_note_status(pid_t child, int status)
{
    struct outgoing outgoing;
    struct crash_message *message;

    if (!WIFSIGNALED(status) || !thread_has_storage())
        return;

    KEEP_ERRNO();

    if (!(message = message_begin(MESSAGE_CRASH, sizeof *message, 0, DROP_IF_FULL, &outgoing)))
        return;
    message->pid = (uint32_t)child;
    message->signal = (uint32_t)WTERMSIG(status);
    message_finish(&outgoing);
}

#define WAIT_BY(call)                         \
    int own_status;                           \
    if (!status)                              \
        status = &own_status;                 \
    const pid_t child = call;                 \
    if (child > 0)                            \
        children_note_status(child, *status); \
    return child

EXPORT pid_t wait(int *status)
{
    WAIT_BY(REAL(wait)(status));
}

EXPORT pid_t waitpid(pid_t pid, int *status, int options)
{
    WAIT_BY(REAL(waitpid)(pid, status, options));
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    WAIT_BY(REAL(wait3)(status, options, usage));
}

EXPORT pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    WAIT_BY(REAL(wait4)(pid, status, options, usage));
}

EXPORT int waitid(idtype_t kind, id_t id, siginfo_t *info, int options)
{
    const int result = REAL(waitid)(kind, id, info, options);

    if (result == 0 && info && info->si_pid &&
        (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        children_note_status(info->si_pid, W_EXITCODE(0, info->si_status));
    return result;
}
