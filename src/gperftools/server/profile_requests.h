/* The profiles that processes have ordered through the gperftools library, each of one process and
 * one kind. All of it runs on the order desk's thread. */
#ifndef VIGIL_GPERFTOOLS_SERVER_PROFILE_REQUESTS_H
#define VIGIL_GPERFTOOLS_SERVER_PROFILE_REQUESTS_H

#include "capture/accounts/heap_watch.h"
#include "capture/recorder.h"
#include "profile/merge.h"
#include "wire/requests.h"

enum order_kind { ORDER_STAND_BY, ORDER_TIME, ORDER_HEAP };

struct order {
    enum order_kind kind;
    struct ucred owner;
    int process_fd; /* -1 on kernels without pidfd_open */
    struct request request;
    struct recorder_access recorder;
    int64_t start;
    /* For time, what came before it is in `earlier`; for the heap, it is restated. */
    struct hold hold;
    struct merge earlier;
    struct profile *heap_at_start;
    struct heap_watch watch;
    int64_t dumps;
};

/* What a request comes to. Start with a zeroed one, and free the text. */
struct outcome {
    int error;
    int64_t count;
    struct buffer text;
};

struct order *order_open(const struct recorder_access *recorder, struct ucred owner,
                         const struct request *request);
void order_free(struct order *order);
bool order_is_orphaned(const struct order *order);

/* Writes the dumps that are due, and lets go of old segments. */
void order_tend(struct order *order);

/* Each brings the order up to now. */
void order_count_samples(struct order *order, struct outcome *outcome);
void order_write_time(struct order *order, struct outcome *outcome);
void order_dump_heap(struct order *order, const char *reason, struct outcome *outcome);
void order_print_heap(struct order *order, struct outcome *outcome);

/* For an outcome that no process waits for: prints its text, and frees it. */
void outcome_print(struct outcome *outcome);

#endif
