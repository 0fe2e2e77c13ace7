/* Notices the moments at which a process's heap passes set thresholds. The recorder flushes the
 * heap then, so that a range which ends at such a moment shows exactly that state. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_WATCH_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_WATCH_H

#include "base/array.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum heap_measure { BYTES_ALLOCATED, BYTES_FREED, BYTES_IN_USE, TIME_PASSED, HEAP_MEASURES };

struct heap_crossing {
    int64_t time;
    enum heap_measure measure;
};

/* Crossings that are not taken wait, up to this many; later ones are then left out. */
enum { MOST_WAITING_CROSSINGS = 256 };

struct heap_watch {
    pid_t pid;
    int64_t since;
    int64_t steps[HEAP_MEASURES]; /* 0 is never */

    /* Private; start them at zero. */
    int64_t allocated, freed, passed[HEAP_MEASURES];
    struct heap_crossing waiting[MOST_WAITING_CROSSINGS];
    size_t taken, noticed;
};

/* A zeroed one is empty. Times count from the start of the run. */
struct heap_watches {
    pthread_mutex_t lock;
    ARRAY(struct heap_watch *) list;
    _Atomic bool has_any;
};

/* For any thread. The watch must stay in place until it is removed. */
void heap_watch_add(struct heap_watches *watches, struct heap_watch *watch);
void heap_watch_remove(struct heap_watches *watches, struct heap_watch *watch);
bool heap_watch_take(struct heap_watches *watches, struct heap_watch *watch,
                     struct heap_crossing *crossing);

/* For the recorder. `bytes` is negative for a free. True if this is a crossing. */
bool heap_watches_note(struct heap_watches *watches, pid_t pid, int64_t bytes, int64_t time);

#endif
