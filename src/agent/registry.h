/* A set of non-zero words, without locks, that can be gone through while it changes. */
#ifndef VIGIL_AGENT_REGISTRY_H
#define VIGIL_AGENT_REGISTRY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { REGISTRY_BITS = 15, REGISTRY_SIZE = 1 << REGISTRY_BITS, REGISTRY_PROBES = 128 };
/* These are tried first, so that a small set touches one page. */
enum { REGISTRY_FRONT = 8 };

struct registry {
    _Atomic uint64_t words[REGISTRY_SIZE];
};

static inline bool registry_replace(struct registry *registry, uint64_t key, uint64_t from,
                                    uint64_t to)
{
    const uint64_t home = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - REGISTRY_BITS);

    for (uint64_t i = 0; i < REGISTRY_PROBES; i++) {
        _Atomic uint64_t *word =
            &registry->words[i < REGISTRY_FRONT ? i : (home + i) % REGISTRY_SIZE];
        uint64_t expected = from;

        if (atomic_compare_exchange_strong(word, &expected, to))
            return true;
    }
    return false;
}

/* False if it is too full. */
static inline bool registry_add(struct registry *registry, uint64_t word)
{
    return registry_replace(registry, word, 0, word);
}

/* True for only one of those who try. */
static inline bool registry_remove(struct registry *registry, uint64_t word)
{
    return registry_replace(registry, word, word, 0);
}

#endif
