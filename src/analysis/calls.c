#include "analysis/calls.h"

#include "base/map.h"
#include "profile/code_kind.h"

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

static struct call *add_call(call_list *calls, struct map *known, const struct frame *caller,
                             const struct frame *callee, const struct sample *sample, size_t column)
{
    struct call *call = call_between(calls, known, caller->name, callee->name);

    if (call->counted != sample)
        call->value += sample->values[column];
    call->counted = sample;
    call->direct |= callee + 1 == caller;
    call->inlined &= callee + 1 == caller && callee->inlined;
    return call;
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
            if (callee && callee->name != frame->name)
                add_call(calls, &known, frame, callee, sample, column);
            callee = frame;
        }
    }
    ARRAY_SORT(*calls, by_value);
    ARRAY_FREE(frames);
    map_free(&known);
}

void calls_find_own_callers(const struct profile *profile, size_t column, call_list *calls)
{
    bool *is_own = own_function_names(profile);
    struct map known = {0};
    frame_list frames = {0};

    *calls = (call_list){0};
    ARRAY_EACH (sample, profile->samples) {
        const struct frame *own = NULL;

        sample_frames(profile, sample, &frames);
        for (size_t i = frames.count; sample->values[column] && i-- > 1;) {
            const struct frame *direct = &frames.items[i], *callee = direct - 1;

            own = is_own[direct->name] ? direct : own;
            if (callee->name == direct->name || (own && callee->name == own->name))
                continue;

            struct call *call = add_call(calls, &known, own ? own : direct, callee, sample, column);

            call->through = call->direct ? 0 : direct->name;
        }
    }
    ARRAY_SORT(*calls, by_value);
    ARRAY_FREE(frames);
    map_free(&known);
    free(is_own);
}
