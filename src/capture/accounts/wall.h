/* Gives every nanosecond of a thread's life a state and a stack; docs/wall.md explains how. It
 * reads no clock and no file itself. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_WALL_H
#define VIGIL_CAPTURE_ACCOUNTS_WALL_H

#include "capture/tasks/tree.h"

enum { OWNER_THREAD = 0, OWNER_NOBODY = -1 /* A runtime idles. */ };

/* Whose time it is. */
struct owner {
    int64_t record; /* a task's, or one of the above */
    int64_t place;  /* in its runtime's list of tasks, plus one; 0 if it has none */
};

enum {
    AWAITED_TIMED = 1,
    AWAITED_SHARED = 2, /* between processes */
    AWAITED_TO_WRITE = 4,
    AWAITED_PERHAPS = 8, /* It waits for a signal, which may be that of a child's end. */
    AWAITED_GIL = 16,
};

/* What it waits on, where another thread of the run could end the wait. */
struct awaited {
    enum { AWAITS_NOTHING, AWAITS_FUTEX, AWAITS_CHILD, AWAITS_PIPE, AWAITS_SOCKET } kind;
    uint32_t flags;
    uint64_t key;   /* an address, a pid (0 for any) or an inode */
    uint64_t value; /* the one that the futex had, or the descriptor */
};

struct wait {
    int64_t stack, labels;
    enum thread_state state;
    enum descriptor_kind descriptor;
    struct owner owner;
    struct awaited awaited;
};

struct sighting {
    enum {
        SEEN_UNCHANGED, /* It has not run since it was seen blocked. */
        SEEN_ACTIVE,    /* running or runnable */
        SEEN_BLOCKED,
        SEEN_ENDING,
        SEEN_REPLACED, /* by an exec; the thread may have been freed */
    } kind;
    struct wait wait;
    uint64_t place; /* a hash of the SP and PC */
};

void wall_begin(struct capture *capture, struct thread *thread, int64_t born);
/* For a thread that is older than the recording. `thread->schedule` must be fresh. */
void wall_start_from_now(struct thread *thread, int64_t now);
/* `is_read`: `thread->schedule` is fresh. */
void wall_end(struct capture *capture, struct thread *thread, bool is_read, int64_t time);

/* A CPU sample, which says where some of the running time was spent. */
void wall_add_running(struct capture *capture, struct thread *thread, int64_t stack,
                      int64_t weight);
/* `thread->schedule` must be fresh. Returns the time that is left for wall_explain, or 0. */
int64_t wall_visit(struct capture *capture, struct thread *thread, const struct sighting *sighting,
                   int64_t now);
/* It has not run from its last visit until `time`. */
void wall_stand_still(struct capture *capture, struct thread *thread, int64_t time);
/* `switches` counts the times that the thread has given up the CPU by itself. */
void wall_explain(struct capture *capture, struct thread *thread, int64_t rest, int64_t switches);

/* Records the time that has been given out, without waiting for the span to end. */
void wall_write_span(struct capture *capture, struct thread *thread);

/* Whether it was blocked at the last visit. */
bool wall_is_blocked(const struct thread *thread);
/* The wait in which it was then, or NULL. */
const struct wait *wall_current_wait(const struct thread *thread);
/* Its stack is 0 if there is none. */
const struct wait *wall_latest_sample(const struct thread *thread);
int64_t wall_sample_count(const struct thread *thread);
int64_t wall_birth(const struct thread *thread);
/* The wait in which it was recently seen at this place, or NULL. */
const struct wait *wall_wait_at(const struct thread *thread, uint64_t place);

/* Before an exec gives the thread new code. */
void wall_forget_stacks(struct capture *capture, struct thread *thread, int64_t time);

#endif
