/* Go's `goroutine` and `block` profiles, which scrapers ask for by default, from the wall profile.
 */
#ifndef VIGIL_NET_WAITING_H
#define VIGIL_NET_WAITING_H

#include "profile/load/live.h"

#include <pthread.h>

/* A wait is recorded up to this long after its time. */
#define WAITING_DELAY SECOND

/* A zeroed one is empty. */
struct block_total {
    pthread_mutex_t lock;
    struct profile *sum;
    int64_t until;
};

/* The range must be held, and over by the delay. The caller frees the result; NULL on failure. */

/* The mean number of goroutines at each stack. */
struct profile *waiting_goroutines(struct live_reader *live_reader, struct range range,
                                   struct error *error);
/* The time in locks, channels and selects. With a `total`, the part of the range that is new is
 * added to it, and the result is all of it. */
struct profile *waiting_blocks(struct live_reader *live_reader, struct range range,
                               struct block_total *total, struct error *error);

#endif
