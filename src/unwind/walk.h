/* The state of one unwinding, shared by the files of this folder and by runtimes' steps. */
#ifndef VIGIL_UNWIND_WALK_H
#define VIGIL_UNWIND_WALK_H

#include "unwind/rules.h"
#include "unwind/unwind.h"

#include <string.h>

struct walk {
    const struct unwind_source *source;
    const struct stack_copy *stack;
    struct unwound *result;
    struct registers registers; /* of the current frame */
    bool interrupted;           /* The PC is exact, not a return address. */
    unsigned trials;            /* How many more frame pointers may be tried. */
    bool on_trial;              /* The frames so far may be stale. */
};

/* A step's outcome: an `enum unwind_end`, or this. */
enum { STEP_DONE = -1 };

static inline bool stack_holds(const struct stack_copy *stack, uint64_t address, size_t size)
{
    return stack->size >= size && address - stack->address <= stack->size - size;
}

static inline bool stack_read(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
    while (__builtin_expect(!stack_holds(stack, address, sizeof *word), 0))
        if (!(stack = stack->outer))
            return false;
    memcpy(word, stack->bytes + (address - stack->address), sizeof *word);
    return true;
}

static inline bool is_known(const struct registers *registers, unsigned number)
{
    return registers->known >> number & 1;
}

static inline void set_register(struct registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= REGISTER_BIT(number);
}

static inline bool read_live(const struct walk *walk, uint64_t address, void *into, size_t size)
{
    return walk->source->ask->read(walk->source, address, into, size);
}

static inline bool has_frame(const struct rule *rule)
{
    return rule->saved[PRESERVED_FP] != 0;
}

/* Why a word at `address` could not be read. */
static inline int missing(const struct walk *walk, uint64_t address)
{
    return address >= walk->stack->address || address >= walk->registers.value[REGISTER_SP]
               ? UNWIND_OUT_OF_BYTES
               : UNWIND_STUCK;
}

/* The rule stays valid until the next lookup. */
static inline const struct rule *rule_at(const struct unwind_source *source, uint64_t address)
{
    struct cached_rule *entry =
        &source->cache[(address + (source->version << 20)) * 0x9e3779b97f4a7c15 >>
                       (64 - RULE_CACHE_BITS)];

    if (__builtin_expect(entry->address != address || entry->version != source->version, 0))
        *entry = (struct cached_rule){address, source->version, source->ask->rule(source, address)};
    return &entry->rule;
}

/* Whether the frame before the current one was unwound by tables, and so beyond doubt. */
bool came_by_tables(const struct walk *walk, size_t frame_count);

/* Adds the current frame and all its callers to the result. */
enum unwind_end walk_frames(struct walk *walk);

/* A step changes the registers only if it returns STEP_DONE. */
int step_plain(struct walk *walk, const struct rule *rule);
int step_general(struct walk *walk, const struct general_rule *rule);
/* A plain step that must arrive just after a call. */
int step_to_a_call(struct walk *walk, const struct rule *rule);
/* A plain step, or else the rest of the walk by frame pointers. */
int step_chained(struct walk *walk, const struct rule *rule);
/* For every kind of rule that does not come from DWARF tables. */
int step_without_tables(struct walk *walk, struct rule rule);

/* Ends the walk with the callers of the frame at `fp`. If `live`, the process may be read. If
 * `unlisted`, that frame is not in the result yet, and is known only as the target of its caller's
 * call. */
enum unwind_end follow_chain(struct walk *walk, uint64_t fp, bool live, bool unlisted);
/* The same from the current frame. */
enum unwind_end leave_the_copy(struct walk *walk, bool unlisted);

/* Finds the frame pointer that the last frame of the result needs, and finishes the walk. */
enum unwind_end walk_without_frame_pointer(struct walk *walk);

/* If the last frame's return address is in a register that is not known, finds it and finishes the
 * walk. Else returns STEP_DONE, with nothing changed. */
int walk_without_return_address(struct walk *walk);

/* Finishes the walk from generated code that keeps no frame pointer, or leaves it and is false.
 * With `needs_dispatcher`, only if it runs in the frame that a direct call built for it. */
bool walk_from_generated_code(struct walk *walk, bool needs_dispatcher);

/* Finishes a walk that has run out of bytes, or leaves the result as it is. */
enum unwind_end walk_beyond_copy(const struct walk *walk);

/* Whether the call in frame `caller` of the result leads to the frame before it. */
enum call_verdict judge_link(const struct walk *walk, size_t caller);

/* The first frames of a thread call its function once, and so leave nothing stale behind. */
enum { STARTUP_FRAMES = 3 };

#endif
