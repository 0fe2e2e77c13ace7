/* The records of one process's goroutines. Each of the first ones is recorded as if it were a
 * thread. The rest share a record with the others of their family, and their waits are summed, so
 * that neither the recorder nor the recording grows with the number of goroutines. */
#ifndef VIGIL_RUNTIME_GO_LEDGER_H
#define VIGIL_RUNTIME_GO_LEDGER_H

#include "capture/sources/blocked.h"

/* The goroutines that began in one function. */
struct go_family {
    const char *name;
    bool is_runtime; /* the runtime's own, whose waits are no part of the program's time */
    int64_t named;   /* how many have records of their own */
    int64_t shared_record, sharing, sharing_written;
};

/* Zeroed but for the first two, it is empty. */
struct go_ledger {
    struct capture *capture;
    struct process *process;
    struct intern_table names;
    ARRAY(struct go_family *) families;
    int64_t named;
    struct intern_table waits; /* of goroutines that share records, since `since` */
    ARRAY(int64_t) totals;
    int64_t since, phase;
};

/* Lives as long as the ledger. */
struct go_family *ledger_family(struct go_ledger *ledger, const char *function);
/* The record for a goroutine that was not seen before. */
int64_t ledger_admit(struct go_ledger *ledger, struct go_family *family, uint64_t id);
int64_t ledger_shared_record(struct go_ledger *ledger, struct go_family *family);

/* For a wait whose owner is a shared record. */
void ledger_add(struct go_ledger *ledger, const struct wait *wait, int64_t amount);
/* Writes the sums, if they are due. */
void ledger_tend(struct go_ledger *ledger, int64_t now);
/* Writes them, and frees the ledger's contents. */
void ledger_close(struct go_ledger *ledger, int64_t now);

#endif
