/* The profiles that processes have asked for through the gperftools library, each of one process
 * and one kind. All of it runs on the request server's thread. */
#ifndef VIGIL_GPERFTOOLS_SERVER_PROFILE_REQUESTS_H
#define VIGIL_GPERFTOOLS_SERVER_PROFILE_REQUESTS_H

#include "capture/accounts/heap/watch.h"
#include "capture/recorder.h"
#include "profile/merge.h"
#include "wire/requests.h"

enum profile_request_kind { REQUESTED_STAND_BY, REQUESTED_TIME, REQUESTED_HEAP };

struct profile_request {
    enum profile_request_kind kind;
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

struct profile_request *profile_request_open(const struct recorder_access *recorder,
                                             struct ucred owner, const struct request *request);
void profile_request_free(struct profile_request *wanted);
bool profile_request_is_orphaned(const struct profile_request *wanted);

/* Writes the dumps that are due, and lets go of old segments. */
void profile_request_tend(struct profile_request *wanted);

/* Each brings the profile up to now. */
void profile_request_count_samples(struct profile_request *wanted, struct outcome *outcome);
void profile_request_write_time(struct profile_request *wanted, struct outcome *outcome);
void profile_request_dump_heap(struct profile_request *wanted, const char *reason,
                               struct outcome *outcome);
void profile_request_print_heap(struct profile_request *wanted, struct outcome *outcome);

/* For an outcome that no process waits for: prints its text, and frees it. */
void outcome_print(struct outcome *outcome);

#endif
