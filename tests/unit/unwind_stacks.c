/* Steps through real programs and unwinds at every instruction. The right answer comes from
 * watching the calls and returns go by. */
#include "traced.h"

#include "base/array.h"

struct call {
    uint64_t slot, return_address;
};

static void build(const char *compiler_and_flags)
{
    shell("%s -O2 -pthread $W/frames.c -o $T/frames", compiler_and_flags);
}

static void as_if_blocked(void)
{
    t.registers = (struct registers){
        .value[REGISTER_SP] = t.registers.value[REGISTER_SP],
        .value[REGISTER_PC] = t.registers.value[REGISTER_PC],
        .known = 1 << REGISTER_SP | 1 << REGISTER_PC,
    };
}

static bool at_mark(pid_t thread)
{
    return (ptrace(PTRACE_PEEKTEXT, thread, t.registers.value[REGISTER_PC], NULL) & 0xffff) ==
           0x03cd;
}

/* Until the next mark or the end. Returns the number of instructions. */
static size_t check_every_instruction(pid_t thread, bool against_calls)
{
    ARRAY(struct call) calls = {0};
    uint64_t old_pc = 0, old_sp = 0, top;
    size_t steps = 0;

    do {
        take_sample(thread);

        const uint64_t pc = t.registers.value[REGISTER_PC], sp = t.registers.value[REGISTER_SP];

        memcpy(&top, t.bytes, sizeof top);
        if (sp == old_sp - 8 && top - old_pc <= 8 && pc - old_pc > 2)
            ARRAY_PUSH(calls, (struct call){sp, top});
        while (calls.count && calls.items[calls.count - 1].slot < sp)
            calls.count--;
        if (unwind_sample() != UNWIND_COMPLETE)
            fail_msg("ended by %d after %zu steps: %s", t.unwound.end, steps, stack_text());
        for (size_t i = 1; against_calls && i <= calls.count; i++)
            if (i >= t.unwound.count ||
                t.unwound.frames[i].position + 1 != calls.items[calls.count - i].return_address)
                fail_msg("frame %zu is wrong after %zu steps: %s", i, steps, stack_text());
        old_pc = pc, old_sp = sp, steps++;
    } while (!at_mark(thread) && resume(thread, PTRACE_SINGLESTEP, 0));
    ARRAY_FREE(calls);
    return steps;
}

static void every_instruction_from_the_loader_to_exit_unwinds(void **state)
{
    (void)state;
    build("cc");
    start_program("$T/frames nothing");
    assert_true(check_every_instruction(t.pid, true) > 10000);
}

static void every_instruction_unwinds_however_the_program_was_built(void **state)
{
    static const char *const ways[] = {
        "cc",
        "cc -s -fno-omit-frame-pointer -fcf-protection -Wl,-z,ibtplt",
        "cc -no-pie -fuse-ld=gold",
        "cc -s -fuse-ld=lld",
        "cc -s -fuse-ld=mold",
        "cc -static -Wl,--no-eh-frame-hdr",
        "cc -g -gz -fno-asynchronous-unwind-tables",
        "cc -fno-asynchronous-unwind-tables",
        "cc -fno-asynchronous-unwind-tables -fno-omit-frame-pointer",
        "clang",
        "musl-gcc -static",
    };

    (void)state;
    for (size_t i = 0; i < COUNT(ways); i++) {
        print_message("%s\n", ways[i]);
        build(ways[i]);
        sample_at_mark("$T/frames calls");
        assert_true(check_every_instruction(t.pid, true) > 200);
    }
}

static void signal_frames_lead_to_the_interrupted_code(void **state)
{
    static const char *const compilers[] = {"cc", "musl-gcc -static"};

    (void)state;
    for (size_t i = 0; i < COUNT(compilers); i++) {
        build(compilers[i]);
        sample_at_mark("$T/frames signal");
        assert_complete_with("on_signal < __restore_rt < ");
        assert_complete_with("raise < signalled < main");
        check_every_instruction(t.pid, false);
    }
}

static void a_coroutine_ends_where_it_was_started(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames coroutine");
    assert_complete_with("marked < __start_context");
    assert_int_equal(t.unwound.count, 2);
}

static void both_sides_of_a_clone_unwind(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames thread");
    ptrace(PTRACE_SETOPTIONS, t.pid, NULL, (void *)(PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE));
    check_every_instruction(t.pid, true);

    const pid_t thread = waitpid(-t.pid, NULL, __WALL);

    assert_true(thread > 0 && thread != t.pid);
    assert_true(check_every_instruction(thread, true) > 50);
}

static void vfork_unwinds_with_its_return_address_in_a_register(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames vfork");
    check_every_instruction(t.pid, true);
}

static void a_call_that_never_returns_does_not_borrow_the_next_function(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames no_return");
    assert_complete_with("marked < bare_no_return < no_return < main");

    const size_t count = t.unwound.count;

    build("cc -s");
    sample_at_mark("$T/frames no_return");
    assert_int_equal(t.unwound.end, UNWIND_COMPLETE);
    assert_int_equal(t.unwound.count, count);
}

static void limits_of_depth_and_size_are_told_apart(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames deep");
    assert_complete_with("recurse < deep < main");
    run_to_mark();
    take_sample(t.pid);
    assert_int_equal(unwind_sample(), UNWIND_TOO_DEEP);
    assert_int_equal(t.unwound.count, UNWIND_MAX_FRAMES);
    sample_at_mark("$T/frames huge");
    assert_int_equal(t.unwound.end, UNWIND_OUT_OF_BYTES);
    assert_string_equal(stack_text(), "marked < huge");
}

static void callers_beyond_the_copy_are_read_only_while_the_call_lasts(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames deep");
    t.stack.size = 4096;
    t.stack.may_extend = true;
    unwind_sample();
    assert_complete_with("recurse < deep < main");
    assert_int_equal(t.unwound.count, 1006);
    sample_at_mark("$T/frames huge");
    t.stack.may_extend = true;
    unwind_sample();
    assert_complete_with("marked < huge < main");
    run_to_mark();
    assert_int_equal(unwind_sample(), UNWIND_OUT_OF_BYTES);
    assert_string_equal(stack_text(), "marked < huge");
}

static const char *const frame_styles[] = {"cc", "cc -fno-omit-frame-pointer -mno-red-zone",
                                           "cc -fstack-clash-protection",
                                           "clang -fno-omit-frame-pointer"};

static void a_blocked_thread_is_not_fooled_by_stale_frames(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(frame_styles); i++) {
        print_message("%s\n", frame_styles[i]);
        build(frame_styles[i]);
        sample_at_mark("$T/frames stale");
        as_if_blocked();
        unwind_sample();
        assert_complete_with("marked < with_alloca < stale < main");
        run_to_mark();
        take_sample(t.pid);
        as_if_blocked();
        unwind_sample();
        assert_complete_with("marked < realigned < stale < main");
    }
}

static void a_frame_that_cannot_be_proved_is_not_guessed(void **state)
{
    (void)state;
    build("cc");
    sample_at_mark("$T/frames ambiguous");
    assert_complete_with("marked < with_alloca < ambiguous < main");
    as_if_blocked();
    assert_int_equal(unwind_sample(), UNWIND_STUCK);
    assert_string_equal(stack_text(), "marked < with_alloca");
}

static void system_calls_unwind_from_the_pc_and_sp_alone(void **state)
{
    static const char *const commands[] = {
        "$T/frames nothing",
        "bash -c 'read line < /etc/passwd; x=$(echo a); /bin/true; :'",
        "make -n -C $T -f /dev/null --eval 'a: ; $(shell true)' > /dev/null",
        "/usr/bin/python3 -S -c 'import select; select.select([], [], [], 0)'",
    };

    (void)state;
    build("cc -static -fno-omit-frame-pointer");
    for (size_t i = 0; i < COUNT(commands); i++) {
        size_t count = 0, complete = 0;

        start_program(commands[i]);
        for (int signal = 0;
             (signal = resume(t.pid, PTRACE_SYSCALL, signal & 0x80 ? 0 : signal));) {
            take_sample(t.pid);
            unwind_sample();

            const struct unwound truth = t.unwound;

            as_if_blocked();
            complete += unwind_sample() == UNWIND_COMPLETE;
            count++;
            assert_true(t.unwound.count <= truth.count);
            assert_memory_equal(t.unwound.frames, truth.frames,
                                t.unwound.count * sizeof *truth.frames);
        }
        print_message("%zu of %zu: %s\n", complete, count, commands[i]);
        assert_true(count > 10 && complete >= count * 9 / 10);
    }
}

static uint64_t next_random(uint64_t *seed)
{
    return *seed = *seed * 6364136223846793005 + 1442695040888963407, *seed >> 24;
}

/* Words that look like code and stack addresses take the unwinder much further than noise does. */
static uint64_t plausible_word(uint64_t *seed, const struct unwound *real, uint64_t sp)
{
    const uint64_t code = real->frames[next_random(seed) % real->count].position + 1;

    switch (next_random(seed) % 8) {
    case 0:
        return next_random(seed) << 24 | next_random(seed);
    case 1:
        return 0 - next_random(seed) % 16;
    case 2:
        return code + next_random(seed) % 8192 - 4096;
    case 3:
    case 4:
        return sp + next_random(seed) % 512 * 8;
    default:
        return code;
    }
}

static void arbitrary_stacks_give_bounded_results_within_known_code(void **state)
{
    uint64_t seed = 1, elf_address, chain[8];
    size_t ends[UNWIND_STUCK + 1] = {0};

    (void)state;
    build("cc -fno-omit-frame-pointer");
    sample_at_mark("$T/frames signal");

    const struct unwound real = t.unwound;

    for (int round = 0; round < 20000; round++) {
        const uint64_t sp = round % 100 ? t.stack.address : 0 - next_random(&seed) % 4096;
        const size_t size = next_random(&seed) % 4096;
        uint8_t *bytes = xcalloc(size, 1); /* exactly, so that a sanitizer sees any overrun */
        struct registers registers = {.known = (uint32_t)next_random(&seed)};

        if (round == 10000) /* From here on, frame pointers are followed too. */
            address_space_map(t.space, &(struct code_mapping){0, 0x1000, 0x2000, 0, ""});
        for (size_t at = 0; at + 8 <= size; at += 8)
            memcpy(bytes + at, &(uint64_t){plausible_word(&seed, &real, sp)}, 8);
        for (size_t i = 0; i < REGISTER_COUNT; i++)
            registers.value[i] = chain[i % COUNT(chain)] = plausible_word(&seed, &real, sp);
        registers.value[REGISTER_SP] = sp;
        unwind(address_space_rules(t.space), &registers,
               &(struct stack_copy){sp, bytes, size, chain, COUNT(chain), round % 2, true},
               &t.unwound);
        assert_in_range(t.unwound.end, UNWIND_COMPLETE, UNWIND_STUCK);
        assert_in_range(t.unwound.count, 0, UNWIND_MAX_FRAMES);
        for (size_t i = 0; i < t.unwound.count; i++)
            assert_non_null(
                address_space_find(t.space, t.unwound.frames[i].position, &elf_address));
        ends[t.unwound.end]++;
        free(bytes);
    }
    assert_true(ends[UNWIND_COMPLETE] && ends[UNWIND_OUT_OF_BYTES] && ends[UNWIND_STUCK]);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(every_instruction_from_the_loader_to_exit_unwinds),
        TEST(every_instruction_unwinds_however_the_program_was_built),
        TEST(signal_frames_lead_to_the_interrupted_code),
        TEST(a_coroutine_ends_where_it_was_started),
        TEST(both_sides_of_a_clone_unwind),
        TEST(vfork_unwinds_with_its_return_address_in_a_register),
        TEST(a_call_that_never_returns_does_not_borrow_the_next_function),
        TEST(limits_of_depth_and_size_are_told_apart),
        TEST(callers_beyond_the_copy_are_read_only_while_the_call_lasts),
        TEST(a_blocked_thread_is_not_fooled_by_stale_frames),
        TEST(a_frame_that_cannot_be_proved_is_not_guessed),
        TEST(system_calls_unwind_from_the_pc_and_sp_alone),
        TEST(arbitrary_stacks_give_bounded_results_within_known_code),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
