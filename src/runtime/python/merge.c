/* Puts Python's frames among the native ones. Each has a host: the native frame of the interpreter
 * that runs it, whose part of the stack holds its anchor. Then the interpreter's own frames are
 * left out, so that their time stays with the Python line. */
#include "runtime/python/process.h"

#include "capture/stacks/namer.h"
#include "capture/stacks/stacks.h"

struct merge {
    struct python_process *python;
    const struct unwound *native;
    uint8_t roles[UNWIND_MAX_FRAMES];
    size_t count;
    struct stack_frame frames[PYTHON_MOST_FRAMES];
    /* A host of `native->count` lies beyond the end of a native stack that was cut. */
    uint16_t hosts[PYTHON_MOST_FRAMES];
};

static bool is_generated(const struct python_process *python, uint64_t address)
{
    const struct module *module = address_space_find(python->process->space, address, &address);

    return module && strcmp(module_identity(module)->path, "[anon]") == 0;
}

static void find_roles(struct merge *merge)
{
    const struct python_process *python = merge->python;
    const struct stack_frame *frames = merge->native->frames;

    for (size_t i = 0; i < merge->native->count; i++) {
        const uint64_t address = frames[i].position - python->bias;

        merge->roles[i] = address >= python->code_start && address < python->code_end
                              ? interpreter_role(python->interpreter, address, python->is_alone)
                              : NATIVE_OTHER;
        /* The trampolines of `python -X perf`, and the code of Python's own JIT. */
        if (i >= 2 && merge->roles[i] && merge->roles[i - 2] && !merge->roles[i - 1] &&
            is_generated(python, frames[i - 1].position))
            merge->roles[i - 1] = NATIVE_PLUMBING;
    }
}

static size_t next_in_role(const struct merge *merge, size_t from, enum native_role least)
{
    while (from < merge->native->count && merge->roles[from] < least)
        from++;
    return from;
}

static size_t find_host(const struct merge *merge, size_t from, uint64_t anchor)
{
    const struct stack_frame *frames = merge->native->frames;

    for (size_t i = from; i + 1 < merge->native->count; i++)
        if (frames[i].sp <= anchor && anchor < frames[i + 1].sp)
            return i;
    return merge->native->count;
}

/* False if some code is not known. */
static bool place_by_anchors(struct merge *merge, const struct chain *chain)
{
    struct codes *codes = &merge->python->interpreter->codes;
    size_t placed = 0, host = 0;

    ARRAY_EACH (link, chain->links) {
        if (link->code && !codes_know(codes, link->code))
            return false;
        if (link->code && merge->count < PYTHON_MOST_FRAMES)
            merge->count += codes_frame(codes, *link, &merge->frames[merge->count]);
        if (!link->code && placed < merge->count)
            host = find_host(merge, host, link->place);
        while (!link->code && placed < merge->count)
            merge->hosts[placed++] = (uint16_t)host;
    }
    for (size_t i = placed; i < merge->count; i++)
        merge->hosts[i] = (uint16_t)next_in_role(merge, host, NATIVE_PLUMBING);
    return true;
}

static uint64_t frame_size(const struct unwound *native, size_t index)
{
    return index + 1 < native->count ? native->frames[index + 1].sp - native->frames[index].sp : 0;
}

/* The compiler moves the evaluator's rare paths out of its symbol. They keep its size of frame. */
static size_t find_evaluators(const struct merge *merge, bool with_rare_paths, uint16_t *found)
{
    size_t count = 0;
    uint64_t size = 0;

    for (size_t i = 0; with_rare_paths && i < merge->native->count; i++)
        if (merge->roles[i] == NATIVE_EVALUATOR)
            size = MAX(size, frame_size(merge->native, i));
    for (size_t i = 0; i < merge->native->count; i++)
        if (merge->roles[i] == NATIVE_EVALUATOR ||
            (size && merge->roles[i] == NATIVE_PLUMBING && frame_size(merge->native, i) == size))
            found[count++] = (uint16_t)i;
    return count;
}

/* In 3.9 each frame has a call of the evaluator to itself. The innermost call may have none just
 * now. If the counts still differ, the native frames between Python's have no known place. */
static void place_by_counting(struct merge *merge)
{
    const bool is_complete = merge->native->end == UNWIND_COMPLETE;
    uint16_t evaluators[UNWIND_MAX_FRAMES];
    size_t count = find_evaluators(merge, false, evaluators);

    if (count < merge->count)
        count = find_evaluators(merge, true, evaluators);
    if (count < merge->count && is_complete) {
        for (size_t i = merge->hosts[0]; count && i < evaluators[count - 1]; i++)
            merge->roles[i] = NATIVE_PLUMBING;
        return;
    }

    const size_t idle = is_complete && count == merge->count + 1;

    for (size_t i = 0; i < merge->count; i++)
        merge->hosts[i] = i + idle < count ? evaluators[i + idle] : (uint16_t)merge->native->count;
}

static bool place_frames(struct merge *merge, const struct chain *chain)
{
    const size_t end = merge->native->count;

    if (chain->end == CHAIN_BROKEN || !place_by_anchors(merge, chain))
        return false;
    if (!merge->count)
        return next_in_role(merge, 0, NATIVE_EVALUATOR) == end;
    if (merge->python->interpreter->layout.minor == 9)
        place_by_counting(merge);
    /* A whole stack holds every anchor, unless it is that of a coroutine in C. */
    return merge->hosts[merge->count - 1] < end || merge->native->end != UNWIND_COMPLETE ||
           next_in_role(merge, 0, NATIVE_PLUMBING) == end;
}

static void admit_ignorance(struct merge *merge)
{
    const struct function_record unknown = {.name = FRAME_UNKNOWN_PYTHON,
                                            .system_name = FRAME_UNKNOWN_PYTHON};

    merge->frames[0] = (struct stack_frame){
        SOURCE_FRAME, namer_add_function(stacks_namer(merge->python->capture->stacks), unknown)};
    merge->hosts[0] = (uint16_t)next_in_role(merge, 0, NATIVE_PLUMBING);
    merge->count = 1;
}

/* While no Python code runs, as at the start and the end, its public functions say what goes on. */
static bool is_shown(const struct merge *merge, size_t index)
{
    return merge->roles[index] == NATIVE_OTHER ||
           merge->python->capture->options.shows_interpreter ||
           (!merge->count && merge->roles[index] == NATIVE_INTERFACE) ||
           (index + 1 == merge->native->count && merge->native->end == UNWIND_COMPLETE);
}

static void add_frame(struct unwound *merged, struct stack_frame frame)
{
    if (merged->count < UNWIND_MAX_FRAMES)
        merged->frames[merged->count++] = frame;
    else
        merged->end = UNWIND_TOO_DEEP;
}

const struct unwound *merge_frames(struct python_process *python, const struct chain *chain,
                                   const struct unwound *native)
{
    static struct merge merge;
    static struct unwound merged;
    size_t next = 0;

    merge.python = python;
    merge.native = native;
    merge.count = merged.count = 0;
    merged.leaf = native->leaf;
    merged.end = chain->end == CHAIN_TOO_DEEP ? UNWIND_TOO_DEEP : native->end;
    find_roles(&merge);
    if (!place_frames(&merge, chain))
        admit_ignorance(&merge);
    for (size_t i = 0; i <= native->count; i++) {
        for (; next < merge.count && merge.hosts[next] <= i; next++) {
            merge.frames[next].sp = i < native->count ? native->frames[i].sp : 0;
            add_frame(&merged, merge.frames[next]);
        }
        if (chain->end == CHAIN_TOO_DEEP && next == merge.count)
            break;
        if (i < native->count && is_shown(&merge, i))
            add_frame(&merged, native->frames[i]);
    }
    return &merged;
}
