#include "capture/tasks/crashes.h"

#include "wire/messages.h"

#include <stdio.h>

enum { REMEMBERED = 256, MOST_KINDS = 5 };

struct crashes {
    struct ended {
        pid_t pid;
        char name[NAME_SIZE];
    } ended[REMEMBERED]; /* by pid, modulo their count */
    size_t kinds;
};

struct crashes *crashes_new(void)
{
    return NEW(struct crashes);
}

void crashes_remember_name(struct capture *capture, struct process *process, int64_t time)
{
    struct ended *ended = &capture->crashes->ended[(unsigned)process->pid % REMEMBERED];

    (void)time;
    ended->pid = process->pid;
    memcpy(ended->name, process->name, sizeof ended->name);
}

void crashes_note(struct capture *capture, const struct process *parent, pid_t pid, int signal)
{
    const struct ended *ended = &capture->crashes->ended[(unsigned)pid % REMEMBERED];
    const struct process *known = tree_process(capture->tree, pid);
    const char *name = !pid || (parent && parent->is_foreign) ? NULL
                       : known                                ? known->name
                       : ended->pid == pid                    ? ended->name
                                                              : NULL;
    const size_t warnings_before = capture->warned.entries.count;
    char news[2 * NAME_SIZE];

    if (!is_crash_signal(signal) || capture->crashes->kinds == MOST_KINDS)
        return;
    snprintf(news, sizeof news, "A %s%s was killed by SIG%s",
             name     ? "process of "
             : parent ? "child of "
                      : "descendant",
             name     ? name
             : parent ? parent->name
                      : "",
             sigabbrev_np(signal));
    capture_warn(capture, news, "%s (%s).", news,
                 signal == SIGSYS ? "its seccomp filter forbade a system call"
                                  : sigdescr_np(signal));
    capture->crashes->kinds += capture->warned.entries.count - warnings_before;
}
