/* Finds through /proc what no event reports: tasks without perf or an agent, their execs and ends.
 */
#ifndef VIGIL_CAPTURE_TASKS_DISCOVERY_H
#define VIGIL_CAPTURE_TASKS_DISCOVERY_H

#include "capture/tasks/tree.h"

struct discovery {
    int64_t next_scan, next_backup_scan, last_pid;
    int64_t next_glance, last_glanced;
    /* Children of the recorder that are not the program's: its witness, and those of a shell that
     * executed it. */
    struct map strangers;
};

/* Takes the recorder's present children for strangers. */
void discovery_note_strangers(struct discovery *discovery);

/* Adds a live process and its threads, or returns NULL. */
struct process *discover_process(struct capture *capture, pid_t pid, const struct process *parent);
/* Adds every thread and descendant that is not yet known. */
void discover_all(struct capture *capture);
void discover_threads(struct capture *capture, struct process *process);
/* The same for those that have come to the recorder because their parent ended. */
void discover_orphans(struct capture *capture, const struct discovery *discovery);
/* Whether perf or an agent tells of every birth, so that scans are only a backup. */
bool is_everything_reported(const struct tree *tree);
void discovery_poll(struct capture *capture, struct discovery *discovery, int64_t now);

/* Takes what a fresh stat file says of the thread's name and its process's image. Returns false if
 * there has been an exec, after which the thread may be freed. */
bool discovery_review(struct capture *capture, struct thread *thread, const struct task_stat *stat,
                      int64_t now);

/* Ends the thread, and its process if it was the last. */
void discovery_end_thread(struct capture *capture, struct thread *thread, int64_t time);

/* The process or thread with this id in its own pid namespace, or NULL. */
struct process *discover_foreign_process(struct capture *capture, uint64_t pid_namespace,
                                         pid_t local_pid);
struct thread *discover_foreign_thread(struct capture *capture, struct process *process,
                                       pid_t local_tid);
/* Brings what is known of the process's code and threads up to date at once. */
void discover_image(struct capture *capture, struct process *process);
/* Likewise, but it looks for no new threads. */
struct thread *known_foreign_thread(const struct process *process, pid_t local_tid);

#endif
