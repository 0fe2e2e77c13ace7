/* What a filter is found to do to the agent's calls. */
#include "wire/system/seccomp_filter.h"

#include "arch/primitives.h"
#include "base/alloc.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>

#include <cmocka.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define JUDGE(rules) seccomp_filter_judge(&(struct sock_fprog){COUNT(rules), rules})

static const call_set every_call = ALL_CALLS >> (64 - CALL_COUNT);

static void each_action_has_its_fate(void **state)
{
    struct sock_filter rules[] = {LOAD(arch),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MACHINE_AUDIT_ARCH, 1, 0),
                                  RETURN(KILL),
                                  LOAD(nr),
                                  UNLESS_SKIP(SYS_getpid, 1),
                                  RETURN(ERRNO | EPERM),
                                  UNLESS_SKIP(SYS_gettid, 1),
                                  RETURN(TRAP),
                                  UNLESS_SKIP(SYS_close, 1),
                                  RETURN(USER_NOTIF),
                                  UNLESS_SKIP(SYS_getcwd, 1),
                                  RETURN(TRACE),
                                  RETURN(LOG)};
    const struct filter_verdict verdict = JUDGE(rules);

    (void)state;
    assert_int_equal(verdict.may_fail, CALL_BIT(GETPID));
    assert_int_equal(verdict.may_harm, CALL_BIT(GETTID) | CALL_BIT(CLOSE) | CALL_BIT(GETCWD));
    assert_int_equal(verdict.may_pass, every_call & ~verdict.may_fail & ~verdict.may_harm);
}

static void a_fixed_argument_decides_and_a_varying_one_goes_both_ways(void **state)
{
    struct sock_filter rules[] = {LOAD(nr),
                                  UNLESS_SKIP(SYS_futex, 4),
                                  LOAD(args[1]),
                                  BPF_STMT(BPF_ALU | BPF_AND | BPF_K, FUTEX_CMD_MASK),
                                  UNLESS_SKIP(FUTEX_WAKE, 5),
                                  RETURN(ALLOW),
                                  UNLESS_SKIP(SYS_close, 3),
                                  LOAD(args[0]),
                                  UNLESS_SKIP(3, 1),
                                  RETURN(ALLOW),
                                  RETURN(KILL)};
    const struct filter_verdict verdict = JUDGE(rules);

    (void)state;
    assert_int_equal(verdict.may_pass, CALL_BIT(WAKE) | CALL_BIT(CLOSE));
    assert_int_equal(verdict.may_harm, every_call & ~CALL_BIT(WAKE));
}

static void a_division_by_what_may_be_zero_may_kill(void **state)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0), RETURN(ALLOW)};

    (void)state;
    assert_int_equal(JUDGE(rules).may_harm, every_call);
}

static void any_instructions_give_every_call_a_fate(void **state)
{
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 300; round++) {
        struct sock_filter rules[64];

        for (size_t i = 0; i < COUNT(rules); i++)
            rules[i] = (struct sock_filter){rand_r(&seed) % 256, rand_r(&seed) % 4,
                                            rand_r(&seed) % 4, rand_r(&seed) >> rand_r(&seed) % 31};

        const struct filter_verdict verdict = JUDGE(rules);

        assert_int_equal(verdict.may_pass | verdict.may_fail | verdict.may_harm, every_call);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_action_has_its_fate),
        cmocka_unit_test(a_fixed_argument_decides_and_a_varying_one_goes_both_ways),
        cmocka_unit_test(a_division_by_what_may_be_zero_may_kill),
        cmocka_unit_test(any_instructions_give_every_call_a_fate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
