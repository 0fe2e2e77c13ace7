/* Runs code on symbols instead of numbers. Each register holds either `R + offset` or
 * `*(R + offset)`, for a register R as it was where the run began, or something unknown. */
#ifndef VIGIL_UNWIND_CODE_RUN_H
#define VIGIL_UNWIND_CODE_RUN_H

#include "base/array.h"
#include "unwind/code.h"

enum { MAX_STORES = 16, MAX_OFFSET = 1 << 28 };
enum value_kind { VALUE_UNKNOWN, VALUE_SUM, VALUE_LOADED };

struct value {
    uint8_t kind, base;
    int32_t offset;
    uint32_t slack; /* The value may be lower by as much as this. */
};

struct machine {
    uint64_t pc;
    struct value registers[REGISTER_COUNT + 1]; /* The last takes what goes nowhere. */
    struct {
        struct value place, content;
    } stores[MAX_STORES];
    size_t store_count;
    struct value sp_at_call; /* at the first call on the way */
    unsigned since_call;
    bool has_strayed;   /* It went on past a jump. */
    bool has_just_left; /* The last instruction popped the frame pointer. */
};

typedef ARRAY(struct machine) machine_list;

struct machine run_begin(uint64_t pc);
struct value value_plus(struct value value, int64_t amount);
const struct value *run_stored_at(const struct machine *machine, struct value place);
void run_execute(struct machine *machine, const struct instruction *step);
void run_fork(machine_list *pending, const struct machine *machine, uint64_t pc);

static inline bool same(struct value a, struct value b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset && a.slack == b.slack;
}

static inline bool is_exact(struct value value)
{
    return value.kind == VALUE_SUM && !value.slack;
}

static inline saved_slot slot_of(int64_t from_cfa)
{
    const saved_slot slot = (saved_slot)(from_cfa / 8);

    return from_cfa < 0 && (int64_t)slot * 8 == from_cfa ? slot : SAVED_LOST;
}

static inline bool finds_caller(const struct rule *rule)
{
    return return_offset(rule->saved) <= 0;
}

static inline bool is_on_stack(struct value value)
{
    return value.kind == VALUE_SUM && value.base == REGISTER_SP;
}

#endif
