/* What goroutines.c, which follows parked goroutines, shares with goroutine_owner.c. */
#ifndef VIGIL_RUNTIME_GO_GOROUTINES_PRIVATE_H
#define VIGIL_RUNTIME_GO_GOROUTINES_PRIVATE_H

#include "runtime/go/goroutines.h"
#include "runtime/go/ledger.h"
#include "runtime/go/process.h"

/* One g of the runtime's list, and the latest goroutine that used it. */
struct goroutine {
    int64_t next_look, last_look, idle_since;
    uint64_t address;
    struct go_view view;      /* at the last look */
    struct go_family *family; /* NULL until a goroutine is seen */
    int64_t record;           /* 0 until it has time to record */
    int64_t stack;            /* of the wait in `view`; 0 if it was not had, or is not wanted */
    int64_t balance;          /* the part of its life that has not been given out */
    struct {
        int64_t stack, length, end;
        enum thread_state state;
    } span; /* given out but not yet written */
};

struct goroutines {
    struct go_process go; /* without a layout, the process is shown by thread */
    struct go_ledger ledger;
    ARRAY(struct goroutine) all;
    struct map by_address; /* to an index plus one */
    struct map families;   /* by an address in the function */
    size_t next;           /* where the last sweep stopped */
    int64_t last_visit, last_listing;
    int64_t allowance; /* of the recorder's CPU time */
};

/* NULL unless the process is shown by goroutine. */
struct goroutines *goroutines_of(struct capture *capture, struct process *process);
/* NULL outside Go code. */
struct go_family *goroutines_family_at(struct goroutines *set, uint64_t address);
/* Adds the g's that the runtime has made lately. `all` may move. */
void goroutines_list(struct goroutines *set, int64_t now);
/* Gives out the time since the last look. */
void goroutine_observe(struct goroutines *set, struct goroutine *goroutine,
                       const struct go_view *view, int64_t now);
int64_t goroutine_record(struct goroutines *set, struct goroutine *goroutine);

#endif
