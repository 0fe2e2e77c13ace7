/* Who let a waiter go. The recorder asks the agent to watch a futex on which it has seen a thread
 * wait, and the next release of that lock sends its stack. So the cost follows the sightings, not
 * the contention, and a release is sampled in proportion to the waiting that it ends. */
#ifndef VIGIL_CAPTURE_BLAME_RELEASES_H
#define VIGIL_CAPTURE_BLAME_RELEASES_H

#include "capture/accounts/wall.h"
#include "wire/messages.h"

/* A thread and its stack, by their ids in the recording. */
struct suspect {
    int64_t thread, stack, labels;
    int64_t is_idle; /* It was itself waiting for work, or the wait may have been for nobody. */
};

struct release {
    uint64_t lock, key; /* its address, and the watch_key of its futex */
    pid_t pid, tid;
    enum wait_cause cause;
    int64_t serial; /* Later ones have higher numbers. */
    struct suspect by;
    int64_t slept_at, slept; /* the stack in which it had been blocked until then, and how long */
};

struct releases *releases_new(void);

void releases_watch(struct capture *capture, const struct thread *waiter,
                    const struct awaited *futex);
/* Returns false for a message that makes no sense. */
bool releases_add(struct capture *capture, struct thread *thread,
                  const struct stack_message *message, const void *tail, int64_t time);
int64_t releases_serial(const struct releases *releases);
/* The latest of the lock that this futex is part of, if its serial is above `after`; or NULL. */
const struct release *releases_find(const struct releases *releases, const struct thread *waiter,
                                    const struct awaited *futex, int64_t after);

#endif
