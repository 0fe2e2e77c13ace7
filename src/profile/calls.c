#include "profile/calls.h"

#include "base/map.h"

static int by_value(const void *left, const void *right)
{
    const struct call *a = left, *b = right;

    if (llabs(a->value) != llabs(b->value))
        return COMPARE(llabs(b->value), llabs(a->value));
    return COMPARE(pair_key(a->caller, a->callee), pair_key(b->caller, b->callee));
}

static struct call *call_between(call_list *calls, struct map *known, string_id caller,
                                 string_id callee)
{
    const uint64_t found = map_get(known, pair_key(caller, callee));

    if (found)
        return &calls->items[found - 1];
    ARRAY_PUSH(*calls, (struct call){caller, callee, .inlined = true});
    map_put(known, pair_key(caller, callee), calls->count);
    return &calls->items[calls->count - 1];
}

void calls_find(const struct profile *profile, size_t column, const bool *kept, call_list *calls)
{
    struct map known = {0};
    frame_list frames = {0};

    *calls = (call_list){0};
    ARRAY_EACH (sample, profile->samples) {
        const struct frame *callee = NULL;

        if (!sample->values[column])
            continue;
        sample_frames(profile, sample, &frames);
        ARRAY_EACH (frame, frames) {
            if (kept && !kept[frame->name])
                continue;
            if (callee && callee->name != frame->name) {
                struct call *call = call_between(calls, &known, frame->name, callee->name);

                if (call->counted != sample)
                    call->value += sample->values[column];
                call->counted = sample;
                call->direct |= callee + 1 == frame;
                call->inlined &= callee + 1 == frame && callee->inlined;
            }
            callee = frame;
        }
    }
    ARRAY_SORT(*calls, by_value);
    ARRAY_FREE(frames);
    map_free(&known);
}
