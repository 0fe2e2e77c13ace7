/* Looks at a thread from outside: whether it is blocked, in what, and with which stack. */
#ifndef VIGIL_CAPTURE_SOURCES_BLOCKED_H
#define VIGIL_CAPTURE_SOURCES_BLOCKED_H

#include "capture/tasks/tree.h"

enum { OWNER_THREAD = 0, OWNER_NOBODY = -1 /* The Go runtime idles. */ };

/* Whose time it is. */
struct owner {
    int64_t record; /* a goroutine's, or one of the above */
    int64_t place;  /* in the process's list of goroutines, plus one; 0 if it has none */
};

struct wait {
    int64_t stack, labels;
    enum thread_state state;
    enum descriptor_kind descriptor;
    struct owner owner;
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

/* `thread->schedule` must be fresh. */
struct sighting blocked_look(struct capture *capture, struct thread *thread, int64_t now);

#endif
