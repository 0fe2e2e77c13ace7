/* A process's live sampled blocks, by address. In exact mode that is all of them. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_BLOCKS_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_BLOCKS_H

#include "base/map.h"
#include "capture/accounts/heap/gauge.h"

struct block {
    size_t site; /* an index into the process's */
    struct gauge_sample sample;
    int64_t born; /* It may come back 0.1 ms early, or a few minutes late once it is that old. */
};

/* A zeroed one is empty. */
struct blocks {
    struct map regions;
};

/* Both return whether the address had a block, which is then in `old`. */
bool blocks_put(struct blocks *blocks, uint64_t address, const struct block *block,
                struct block *old);
bool blocks_remove(struct blocks *blocks, uint64_t address, int64_t now, struct block *old);
void blocks_visit(const struct blocks *blocks,
                  void (*visit)(void *context, uint64_t address, const struct block *block),
                  void *context);
void blocks_free(struct blocks *blocks);

#endif
