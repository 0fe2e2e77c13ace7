/* A filter is classic BPF, which only jumps forward. It is run here on values that may be unknown,
 * and a test of such a value is followed both ways. */
#include "wire/system/seccomp_filter.h"

#include "arch/primitives.h"

#include <linux/seccomp.h>
#include <stddef.h>

enum fate { PASSES = 1, FAILS = 2, HARMS = 4, ANY_FATE = 7 };
enum { MOST_STEPS = 50000, MOST_OPEN_TESTS = 24 };

/* A 32-bit word, or this. */
#define UNKNOWN INT64_C(-1)

struct registers {
    int64_t a, x;
};

struct trial {
    const struct sock_fprog *filter;
    const struct call_pattern *call;
    int steps_left;
};

static int64_t load_word(const struct call_pattern *call, uint32_t offset)
{
    const uint32_t first = offsetof(struct seccomp_data, args), index = (offset - first) / 8;

    if (offset == offsetof(struct seccomp_data, nr))
        return call->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return MACHINE_AUDIT_ARCH;
    if (offset < first || index >= 6 || call->arguments[index] == ANY)
        return UNKNOWN;
    return (uint32_t)((uint64_t)call->arguments[index] >> (offset % 8 ? 32 : 0));
}

static int64_t calculate(unsigned operation, int64_t left, int64_t right)
{
    const uint32_t a = (uint32_t)left, b = (uint32_t)right;

    if (left == UNKNOWN || right == UNKNOWN)
        return UNKNOWN;
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_AND:
        return a & b;
    case BPF_OR:
        return a | b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    default:
        return UNKNOWN;
    }
}

static bool holds(unsigned test, int64_t left, int64_t right)
{
    return test == BPF_JEQ   ? left == right
           : test == BPF_JGT ? left > right
           : test == BPF_JGE ? left >= right
                             : (left & right) != 0;
}

static unsigned fate_of(int64_t result)
{
    const uint32_t action = (uint32_t)result & SECCOMP_RET_ACTION_FULL;

    return result == UNKNOWN                                          ? ANY_FATE
           : action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? PASSES
           : action == SECCOMP_RET_ERRNO                              ? FAILS
                                                                      : HARMS;
}

/* The scratch words are not kept, and so read as unknown: compilers of filters hardly use them. */
static int64_t load(const struct trial *trial, const struct sock_filter *step)
{
    return BPF_MODE(step->code) == BPF_ABS   ? load_word(trial->call, step->k)
           : BPF_MODE(step->code) == BPF_IMM ? step->k
                                             : UNKNOWN;
}

static unsigned follow(struct trial *trial, size_t at, struct registers r, int open_tests)
{
    unsigned fates = 0;

    while (at < trial->filter->len && trial->steps_left-- > 0 && open_tests <= MOST_OPEN_TESTS) {
        const struct sock_filter *step = &trial->filter->filter[at++];
        const int64_t operand = BPF_SRC(step->code) == BPF_X ? r.x : step->k;

        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            r.a = load(trial, step);
            break;
        case BPF_LDX:
            r.x = load(trial, step);
            break;
        case BPF_ALU:
            /* A division by zero kills. */
            fates |= BPF_OP(step->code) == BPF_DIV && operand <= 0 ? HARMS : 0;
            r.a = calculate(BPF_OP(step->code), r.a, operand);
            break;
        case BPF_MISC:
            r.a = r.x = BPF_MISCOP(step->code) == BPF_TAX ? r.a : r.x;
            break;
        case BPF_RET:
            return fates | fate_of(BPF_RVAL(step->code) == BPF_A ? r.a : step->k);
        case BPF_JMP:
            if (BPF_OP(step->code) == BPF_JA) {
                at += step->k;
            } else if (r.a != UNKNOWN && operand != UNKNOWN) {
                at += holds(BPF_OP(step->code), r.a, operand) ? step->jt : step->jf;
            } else {
                fates |= follow(trial, at + step->jt, r, open_tests + 1);
                at += step->jf;
            }
            break;
        default:
            break;
        }
    }
    return ANY_FATE;
}

struct filter_verdict seccomp_filter_judge(const struct sock_fprog *filter)
{
    struct filter_verdict verdict = {0};

    for (size_t call = 0; call < CALL_COUNT; call++) {
        struct trial trial = {filter, &call_patterns[call], MOST_STEPS};
        const unsigned fates = follow(&trial, 0, (struct registers){0}, 0);

        verdict.may_pass |= (call_set) !!(fates & PASSES) << call;
        verdict.may_fail |= (call_set) !!(fates & FAILS) << call;
        verdict.may_harm |= (call_set) !!(fates & HARMS) << call;
    }
    return verdict;
}
