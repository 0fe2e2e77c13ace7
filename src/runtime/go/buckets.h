/* A list of the runtime's profile buckets. Each is a stack with a record of counters, which never
 * moves and is never freed. */
#ifndef VIGIL_RUNTIME_GO_BUCKETS_H
#define VIGIL_RUNTIME_GO_BUCKETS_H

#include "runtime/go/process.h"

enum go_bucket_type { GO_HEAP_BUCKET = 1, GO_MUTEX_BUCKET = 3 };
enum { GO_MOST_BUCKETS = 1 << 20 };

struct go_bucket {
    uint64_t record; /* its address */
    uint64_t size;   /* of the blocks */
    uint64_t leaf;   /* an address in the innermost function */
    int64_t stack;
    uint32_t number; /* counts from 0 in the order in which they were found */
};

/* Zeroed but for the first three, it is empty. */
struct go_buckets {
    enum go_bucket_type type;
    uint64_t list; /* the address of the variable that heads it */
    size_t record_size;
    struct map found;            /* the addresses of their heads */
    ARRAY(struct go_bucket) all; /* by address */
    struct buffer bytes;
};

/* Is given a bucket's record. On the `first` reading it returns whether the record is news, and it
 * is then given it again from a second reading. */
typedef bool go_bucket_reader(void *context, const struct go_bucket *bucket, const uint64_t *record,
                              bool is_first);

/* Finds the new buckets, and reads all. False if the memory is gone. */
bool go_buckets_read(struct go_buckets *buckets, struct capture *capture, struct go_process *go,
                     go_bucket_reader *reader, void *context);
void go_buckets_free(struct go_buckets *buckets);

#endif
