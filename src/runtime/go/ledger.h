/* The time and the records of one process's goroutines. Each of the first ones is recorded as if it
 * were a thread. The rest share a record with the others of their family, and their waits are
 * summed, so that neither the recorder nor the recording grows with the number of goroutines. */
#ifndef VIGIL_RUNTIME_GO_LEDGER_H
#define VIGIL_RUNTIME_GO_LEDGER_H

#include "capture/accounts/wall.h"
#include "runtime/go/process.h"

/* The goroutines that began in one function. */
struct go_family {
    const char *name;
    bool is_runtime; /* the runtime's own, whose waits are no part of the program's time */
    bool calls_do;   /* One of them has been sampled in pprof.Do. */
    int64_t named;   /* how many have records of their own */
    int64_t shared_record, sharing, sharing_written;
};

/* One g of the runtime's list, and the latest goroutine that used it. */
struct goroutine {
    int64_t next_look, last_look, idle_since, read_at;
    uint64_t address;
    struct go_view view;      /* at the last look */
    struct go_family *family; /* NULL until a goroutine is seen */
    int64_t record;           /* 0 until it has time to record */
    int64_t stack;            /* of the wait in `view`; 0 if it was not had, or is not wanted */
    int64_t labels;           /* of that wait */
    int64_t balance;          /* the part of its life that has not been given out */
    int64_t withheld;         /* of that, what is known to belong to the wait in `view` */
    struct {
        int64_t stack, labels, length, end;
        enum thread_state state;
    } span; /* given out but not yet written */
};

/* Without an `end`, it belongs to the stretch since the last sums were written. */
struct go_sum {
    int64_t total, length, end;
};

/* Zeroed but for the first two, it is empty. */
struct go_ledger {
    struct capture *capture;
    struct process *process;
    struct intern_table names;
    ARRAY(struct go_family *) families;
    int64_t named;
    struct intern_table waits; /* of goroutines that share records, since `since` */
    ARRAY(struct go_sum) sums;
    int64_t since, phase;
};

/* Lives as long as the ledger. */
struct go_family *ledger_family(struct go_ledger *ledger, const char *function);
int64_t ledger_record(struct go_ledger *ledger, struct goroutine *goroutine);
int64_t ledger_shared_record(struct go_ledger *ledger, struct go_family *family);

/* Gives out the time since the last look. `family` is that of the goroutine in `view`. Returns true
 * if it is in a new wait, whose stack must then be given to ledger_place: 0 if it was not had. */
bool ledger_observe(struct go_ledger *ledger, struct goroutine *goroutine,
                    const struct go_view *view, struct go_family *family, int64_t now);
void ledger_place(struct go_ledger *ledger, struct goroutine *goroutine, int64_t stack,
                  int64_t now);
void ledger_end(struct go_ledger *ledger, struct goroutine *goroutine, int64_t time);

/* Writes the sums, if they are due. */
void ledger_tend(struct go_ledger *ledger, int64_t now);
/* Gives out its time up to `now`, as if it were still parked. */
void ledger_catch_up(struct go_ledger *ledger, struct goroutine *goroutine, int64_t now);
void ledger_write_sums(struct go_ledger *ledger, int64_t now);
/* Writes the sums, and frees the ledger's contents. */
void ledger_close(struct go_ledger *ledger, int64_t now);

#endif
