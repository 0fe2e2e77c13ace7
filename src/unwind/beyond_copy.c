/* Finishes a stack that is larger than its copy, from the process's memory a moment later.
 *
 * Outer frames change slowly, and cannot change at all while an inner one lasts. So the callers are
 * taken only if the outermost copied frame is still in the same call, before and after they are
 * read, and if they form a whole stack in which no call contradicts its callee. In a recursion that
 * call proves little, and the end of the copy must be unchanged too. */
#include "unwind/walk.h"

enum { WINDOW = 2 * SMALLEST_PAGE, MAX_WINDOWS = 512, SAVED_AREA = 128, COMPARED = 2048 };
enum { LARGE_FRAME = 16 << 10, LARGEST_COPY = 64 << 10 };

static bool is_unchanged(const struct walk *walk, uint64_t address, size_t size)
{
    const struct stack_copy *piece = walk->stack;
    uint8_t now[COMPARED];

    while (piece && !stack_holds(piece, address, size))
        piece = piece->outer;
    return piece && read_live(walk, address, now, size) &&
           memcmp(now, piece->bytes + (address - piece->address), size) == 0;
}

static bool frame_lasts(const struct walk *walk, size_t frame)
{
    const struct stack_frame *frames = walk->result->frames;
    const uint64_t sp = walk->registers.value[REGISTER_SP];

    for (size_t i = 0; i < frame; i++)
        if (frames[i].position == frames[frame].position)
            return is_unchanged(walk, sp - COMPARED, COMPARED);
    if (walk->interrupted)
        return true;

    const struct rule *callee = rule_at(walk->source, frames[frame - 1].position);
    const int64_t offset = return_offset(callee->saved);

    /* A callee without a frame has the return address in a register, which cannot be seen again. */
    return offset && is_unchanged(walk, sp + (uint64_t)offset, sizeof sp);
}

/* The end of the current frame's return address, or 0. */
static uint64_t frame_end(const struct walk *walk)
{
    struct rule rule =
        *rule_at(walk->source, walk->registers.value[REGISTER_PC] - !walk->interrupted);

    if (rule.kind == RULE_NONE)
        rule = walk->source->ask->infer(walk->source, walk->registers.value[REGISTER_PC]);

    const uint64_t cfa = walk->registers.value[rule.cfa_register] + (uint64_t)rule.cfa_offset;

    return rule.kind == RULE_PLAIN || rule.kind == RULE_INFERRED
               ? cfa + (uint64_t)return_offset(rule.saved) + sizeof cfa
               : 0;
}

/* perf's copy ends at a page that the program has never touched, as in a large buffer. Reading it
 * puts the kernel's page of zeros there, which takes no memory, and later copies pass. */
static void fill_hole(const struct walk *walk)
{
    const uint64_t start = walk->stack->address + walk->stack->size, end = frame_end(walk);
    uint8_t byte;

    /* A leaf may use only the red zone, and so never touch the page that its SP is in. */
    if ((start % SMALLEST_PAGE && walk->stack->size) || end - walk->stack->address > LARGEST_COPY)
        return;
    for (uint64_t page = start & -(uint64_t)SMALLEST_PAGE;
         page < end && read_live(walk, page, &byte, 1);)
        page += SMALLEST_PAGE;
}

/* Reads the part of the stack where the current frame has its return address. */
static bool move_window(const struct walk *walk, uint8_t *bytes, struct stack_copy *window)
{
    const uint64_t end = frame_end(walk), start = end - SAVED_AREA;

    if (!end || start <= window->address)
        return false;
    *window = (struct stack_copy){start, bytes, WINDOW};
    if (read_live(walk, start, bytes, WINDOW))
        return true;
    window->size = SAVED_AREA; /* The stack's top is near. */
    return read_live(walk, start, bytes, window->size);
}

/* The leaf has no call of its own to compare. That of a large frame stays on the stack long after
 * it is over, while libraries' calls come and go where its return address was. */
static bool may_be_over(const struct walk *walk, size_t frame)
{
    const struct stack_frame *own = &walk->result->frames[frame], *caller = own + 1;

    return walk->interrupted ||
           (caller->sp - own->sp > LARGE_FRAME &&
            !walk->source->ask->share_module(walk->source, own->position, caller->position));
}

static bool calls_agree(const struct walk *walk, size_t frame)
{
    const struct unwound *result = walk->result;

    for (size_t i = frame + 1; i < result->count; i++) {
        const enum call_verdict call = judge_link(walk, i);
        const bool needs_proof =
            i == frame + 1 && may_be_over(walk, frame) && i + STARTUP_FRAMES < result->count;

        if (call == VERDICT_NO || (needs_proof && call != VERDICT_YES))
            return false;
    }
    return true;
}

enum unwind_end walk_beyond_copy(const struct walk *walk)
{
    struct unwound *result = walk->result;
    const size_t frame = result->count - 1;
    uint8_t bytes[WINDOW];
    struct stack_copy window = {0};
    struct walk later = *walk;
    enum unwind_end end = UNWIND_OUT_OF_BYTES;

    fill_hole(walk);
    /* The last frame of the result is not the walk's if a chain of frame pointers added to it. */
    if (result->frames[frame].position != walk->registers.value[REGISTER_PC] - !walk->interrupted)
        return end;
    if (!frame_lasts(walk, frame))
        return end;
    later.stack = &window;
    later.on_trial = true;
    for (int i = 0;
         i < MAX_WINDOWS && end == UNWIND_OUT_OF_BYTES && move_window(&later, bytes, &window);
         i++) {
        result->count--;
        end = walk_frames(&later);
    }
    if (end == UNWIND_COMPLETE && calls_agree(walk, frame) && frame_lasts(walk, frame))
        return end;
    result->count = frame + 1;
    return UNWIND_OUT_OF_BYTES;
}
