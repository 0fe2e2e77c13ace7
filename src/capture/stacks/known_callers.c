#include "capture/stacks/known_callers.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"

#define LONGEST_MEMORY SECOND

enum { ENTRIES = 256, COMPARED_FRAMES = 8 };

struct known_callers {
    struct entry {
        uint64_t key;
        int64_t proved_at;
        ARRAY(struct stack_frame) frames;
    } entries[ENTRIES];
};

struct known_callers *known_callers_new(void)
{
    return NEW(struct known_callers);
}

void known_callers_free(struct known_callers *known)
{
    for (size_t i = 0; i < ENTRIES; i++)
        ARRAY_FREE(known->entries[i].frames);
    free(known);
}

/* The outermost sampled frames, less the leaf, which moves all the time. */
static uint64_t key_of(uint64_t version, const struct unwound *unwound)
{
    const size_t count = unwound->sampled_count;
    const size_t first = count > COMPARED_FRAMES ? count - COMPARED_FRAMES : count > 1;
    uint64_t key = version;

    for (size_t i = first; i < count; i++)
        key = hash_mix(hash_mix(key ^ unwound->frames[i].position) ^ unwound->frames[i].sp);
    return key;
}

void known_callers_apply(struct known_callers *known, uint64_t version, uint64_t crossing,
                         struct unwound *unwound)
{
    const bool is_proved = unwound->count > unwound->sampled_count;

    if (!is_proved && unwound->end != UNWIND_OUT_OF_BYTES)
        return;

    const uint64_t key = crossing ? hash_mix(version ^ crossing) : key_of(version, unwound);
    struct entry *entry = &known->entries[key % ENTRIES];
    const int64_t now = clock_now();

    if (is_proved) {
        entry->key = key;
        entry->proved_at = now;
        entry->frames.count = 0;
        for (size_t i = unwound->sampled_count; i < unwound->count; i++)
            ARRAY_PUSH(entry->frames, unwound->frames[i]);
    } else if (entry->key == key && now - entry->proved_at < LONGEST_MEMORY &&
               unwound->count + entry->frames.count <= UNWIND_MAX_FRAMES) {
        ARRAY_EACH (frame, entry->frames)
            unwound->frames[unwound->count++] = *frame;
        unwound->end = UNWIND_COMPLETE;
    }
}
