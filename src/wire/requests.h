/* How the gperftools library asks the recorder for profiles: one request and one answer on a stream
 * socket, which tells the recorder who is asking. The answer's text follows it. */
#ifndef VIGIL_WIRE_REQUESTS_H
#define VIGIL_WIRE_REQUESTS_H

#include "wire/handover.h"
#include "wire/shared.h"

#include <limits.h>
#include <stdio.h>

/* The first of the options that start a recorder which writes nothing unasked. */
#define ON_DEMAND_OPTION "--on-demand"

enum request_type {
    REQUEST_STAND_BY = 1, /* Keeps the recorder for as long as the process lives. */
    REQUEST_START_CPU,
    REQUEST_START_WALL, /* The requests below for the CPU profile then mean this one. */
    REQUEST_FLUSH_CPU,
    REQUEST_COUNT_CPU,
    REQUEST_STOP_CPU,
    REQUEST_START_HEAP,
    REQUEST_DUMP_HEAP,
    REQUEST_PRINT_HEAP,
    REQUEST_STOP_HEAP, /* with a dump, if there is a reason */
};

enum {
    REQUEST_FROM_BIRTH = 1,   /* The image has allocated nothing that should be left out. */
    REQUEST_ONLY_IF_USED = 2, /* No file for an empty profile. */
    REQUEST_REMOVE_OLD = 4,   /* dumps with the same prefix */
    REQUEST_WITHOUT_ANSWER = 8,
};

struct request {
    struct request_key key;
    uint32_t type, flags;
    int64_t time;
    int64_t dumps;    /* how many there have been */
    int64_t steps[4]; /* between dumps: bytes allocated, freed and in use, and time */
    char reason[128];
    char path[PATH_MAX]; /* absolute */
};

struct answer {
    int32_t error;
    uint32_t text_size; /* a line for standard error, or the printed heap profile */
    int64_t count;      /* of CPU samples, or of dumps */
};

static inline socklen_t request_address(const struct request_key *key, struct sockaddr_un *address)
{
    return handover_address((const uint64_t[]){0, key->name}, address);
}

#endif
