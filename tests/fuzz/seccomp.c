/* A program's seccomp filter. Whatever it really does to a call must be among the fates foreseen.
 * The input is the values of the arguments that vary, and then the instructions. */
#include "fuzz.h"

#include "arch/primitives.h"
#include "wire/system/seccomp_filter.h"

#include <linux/seccomp.h>

/* The kernel would not have installed the filter. */
#define REFUSED (-1)

static bool operate(unsigned operation, uint32_t *a, uint32_t b)
{
    const uint32_t results[] = {*a + b, *a - b, *a * b,       b ? *a / b : 0,
                                *a | b, *a & b, *a << b % 32, *a >> b % 32,
                                -*a,    0,      *a ^ b};

    if (operation >> 4 >= COUNT(results) || operation == BPF_MOD)
        return false;
    *a = results[operation >> 4];
    return true;
}

/* By Linux's Documentation/networking/filter.rst. */
static int64_t run_filter(const struct sock_fprog *filter, const struct seccomp_data *call)
{
    uint32_t a = 0, x = 0, scratch[BPF_MEMWORDS] = {0};

    for (size_t at = 0; at < filter->len; at++) {
        const struct sock_filter step = filter->filter[at];
        const unsigned class = BPF_CLASS(step.code), mode = step.code - class;
        const uint32_t b = BPF_SRC(step.code) == BPF_X ? x : step.k;
        const bool tests[] = {false, a == b, a > b, a >= b, a & b};
        uint32_t *loaded = class == BPF_LD ? &a : class == BPF_LDX ? &x : NULL;

        if (step.code > UINT8_MAX)
            return REFUSED;
        if (step.code == (BPF_LD | BPF_ABS) && step.k < sizeof *call && step.k % 4 == 0)
            memcpy(&a, (const char *)call + step.k, sizeof a);
        else if (loaded && (mode == BPF_IMM || mode == BPF_LEN))
            *loaded = mode == BPF_IMM ? step.k : sizeof *call;
        else if (loaded && mode == BPF_MEM && step.k < BPF_MEMWORDS)
            *loaded = scratch[step.k];
        else if ((step.code == BPF_ST || step.code == BPF_STX) && step.k < BPF_MEMWORDS)
            scratch[step.k] = step.code == BPF_ST ? a : x;
        else if (class == BPF_MISC && (mode == BPF_TAX || mode == BPF_TXA))
            a = x = mode == BPF_TAX ? a : x;
        else if (class == BPF_RET && (mode == BPF_K || mode == BPF_A))
            return mode == BPF_A ? a : step.k;
        else if (class == BPF_JMP && mode == BPF_JA)
            at += step.k;
        else if (class == BPF_JMP && mode >= BPF_JEQ && mode >> 4 < COUNT(tests))
            at += tests[mode >> 4] ? step.jt : step.jf;
        else if (step.code == (BPF_ALU | BPF_DIV | BPF_X) && !x)
            return SECCOMP_RET_KILL_THREAD;
        else if (class != BPF_ALU || !operate(BPF_OP(step.code), &a, b))
            return REFUSED;
    }
    return REFUSED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    uint64_t varying[6];

    for (size_t i = 0; i < COUNT(varying); i++)
        varying[i] = take_number(&in, 8);

    const size_t count = in.failed ? 0 : MIN(cursor_left(&in) / 8, BPF_MAXINSNS);
    const struct sock_fprog filter = {(unsigned short)count,
                                      memcpy(xmalloc(count * 8), in.at, count * 8)};
    const struct filter_verdict verdict = seccomp_filter_judge(&filter);

    for (size_t i = 0; i < CALL_COUNT; i++) {
        struct seccomp_data call = {(int)call_patterns[i].number, MACHINE_AUDIT_ARCH, varying[0]};

        for (size_t k = 0; k < COUNT(varying); k++)
            call.args[k] = call_patterns[i].arguments[k] == ANY
                               ? varying[k]
                               : (uint64_t)call_patterns[i].arguments[k];

        const int64_t result = run_filter(&filter, &call);
        const uint32_t action = (uint32_t)result & SECCOMP_RET_ACTION_FULL;
        const call_set foreseen =
            result == REFUSED ? verdict.may_pass | verdict.may_fail | verdict.may_harm
            : action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? verdict.may_pass
            : action == SECCOMP_RET_ERRNO                              ? verdict.may_fail
                                                                       : verdict.may_harm;

        REQUIRE(foreseen >> i & 1);
    }
    free(filter.filter);
    return 0;
}
