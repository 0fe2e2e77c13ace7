/* One round of the recorder's work. */
#ifndef VIGIL_CAPTURE_ROUND_H
#define VIGIL_CAPTURE_ROUND_H

#include "capture/tasks/discovery.h"

#define LONGEST_ROUND (20 * MILLISECOND)

/* When each chore is next due. A zeroed one has them all due. */
struct rounds {
    int64_t visit, trace, cpu, memory, names, flush, mark;
    int64_t last_message;
    bool is_socket_silent; /* The phase socket had no news a moment ago. */
    struct discovery discovery;
};

/* Handles, in order of time, every event from before `now`. */
void round_handle_events(struct capture *capture, struct rounds *rounds, int64_t now);
/* The events, and then the chores that are due. Returns when the next round should begin. */
int64_t round_run(struct capture *capture, struct rounds *rounds);
/* Visits every thread at once, however idle. */
void round_visit_all(struct capture *capture, struct rounds *rounds);

#endif
