/* Looks at a thread from outside: whether it is blocked, in what, and with which stack. */
#ifndef VIGIL_CAPTURE_SOURCES_BLOCKED_H
#define VIGIL_CAPTURE_SOURCES_BLOCKED_H

#include "capture/accounts/wall.h"

/* `thread->schedule` must be fresh. */
struct sighting blocked_look(struct capture *capture, struct thread *thread, int64_t now);

#endif
