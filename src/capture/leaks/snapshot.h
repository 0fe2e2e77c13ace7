/* A copy of all the memory of a process that could hold a pointer. Any thread may take one. */
#ifndef VIGIL_CAPTURE_LEAKS_SNAPSHOT_H
#define VIGIL_CAPTURE_LEAKS_SNAPSHOT_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct span {
    uint64_t start, end;
};

enum region_kind { REGION_ANONYMOUS, REGION_STACK, REGION_LIBC, REGION_FILE, REGION_SHARED };

/* Neighbouring anonymous mappings make one region. */
struct region {
    uint64_t start, end;
    enum region_kind kind;
    uint64_t guarded_end; /* of its first mapping, if a guard lies below that; or 0 */
    uint8_t *bytes;       /* all of it; a page that the process never touched takes no memory */
};

/* A zeroed one is empty. */
struct snapshot {
    ARRAY(struct region) regions; /* in order */
    ARRAY(struct span) touched;   /* in order, each within a region */
    ARRAY(uint64_t) kernel_words; /* that the kernel keeps for the process */
    uint64_t break_start, size;
};

/* The process must stand still. `tid` is any of its living threads. */
bool snapshot_take(struct snapshot *snapshot, pid_t tid, int64_t deadline, struct error *error);
void snapshot_free(struct snapshot *snapshot);

/* These give NULL or 0 for memory that was not copied. */
const struct region *snapshot_region(const struct snapshot *snapshot, uint64_t address);
uint64_t snapshot_word(const struct snapshot *snapshot, uint64_t address);
/* Makes zeros of what lies in the region of `span.start`. */
void snapshot_erase(struct snapshot *snapshot, struct span span);

static inline uint64_t region_word(const struct region *region, uint64_t address)
{
    uint64_t word = 0;

    if (address >= region->start && address <= region->end - sizeof word)
        memcpy(&word, region->bytes + (address - region->start), sizeof word);
    return word;
}

#endif
