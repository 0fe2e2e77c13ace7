/* The blame profile in a few lines: who waited, for how long, for what, and because of whom. */
#ifndef VIGIL_ANALYSIS_WAITING_BLAME_H
#define VIGIL_ANALYSIS_WAITING_BLAME_H

#include "profile/load/run.h"

/* One lock and the function that held it, or one program that was waited for. Where the row has
 * several waiters or places, the texts are those of the largest. Each is "" if unknown. */
struct blame_row {
    enum wait_cause cause;
    const char *lock;
    size_t lock_count; /* Locks without a name share a row. */
    const char *waiter, *waiter_thread;
    const char *function, *caller, *inside; /* the last is the library call that it was in */
    const char *file;
    uint32_t line;
    const char *command; /* as from process_text */
    const char *process;
    int64_t time, place_time; /* The second is the part that `function` accounts for. */
    bool has_other_waiters, has_other_commands;
};

typedef ARRAY(struct blame_row) blame_rows;

/* The longest first. The texts are the profile's. */
void blame_find(const struct profile *profile, blame_rows *rows);

#endif
