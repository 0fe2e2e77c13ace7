/* Wall time by goroutine; docs/go.md explains how. A goroutine that is on a thread gets that
 * thread's time, from wall.c. The rest of its life goes to the waits in which it is seen here. */
#ifndef VIGIL_RUNTIME_GO_GOROUTINES_H
#define VIGIL_RUNTIME_GO_GOROUTINES_H

#include "runtime/go/ledger.h"
#include "runtime/go/process.h"

struct goroutines {
    struct go_process go;
    struct go_ledger ledger;
    ARRAY(struct goroutine) all;
    struct map by_address; /* to an index plus one */
    struct map families;   /* by an address in the function */
    struct map labelled;   /* by a g: the id and the labels at its last sample, as a pair_key */
    size_t next;           /* where the last sweep stopped */
    int64_t last_listing;  /* 0 until the runtime has started */
    int64_t due;           /* when the looks so far will have been paid for */
    int64_t all_read_at;   /* Every goroutine has been read since then. */
    int64_t still_until;   /* Each was then still as in its view, since the process had not run. */
    int64_t carried_until; /* when all were last brought up to that */
};

/* Members of the runtime, whose state begins with a struct goroutines. The first is in owner.c. */
void goroutines_claim(void *state, struct thread *thread, struct wait *wait);
void goroutines_credit(void *state, const struct owner *owner, int64_t amount);
void goroutines_poll(struct goroutines *set, int64_t now);
void goroutines_flush(struct goroutines *set, int64_t now);
void goroutines_detach(struct goroutines *set, int64_t time);

/* Whether the process is shown by goroutine. */
bool goroutines_are_followed(struct goroutines *set);
/* NULL outside Go code. */
struct go_family *goroutines_family_at(struct goroutines *set, uint64_t address);
/* Adds the g's that the runtime has made lately. `all` may move. */
void goroutines_list(struct goroutines *set, int64_t now);
/* Gives out the time since the last look. */
void goroutine_observe(struct goroutines *set, struct goroutine *goroutine,
                       const struct go_view *view, int64_t now);

/* labels.c. The first is a member of the runtime. The second adds those that a g points at. */
int64_t goroutines_label(void *state, struct thread *thread, int64_t stack);
int64_t goroutines_read_labels(struct goroutines *set, int64_t labels, uint64_t address);

#endif
