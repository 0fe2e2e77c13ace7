/* Messages that no agent would send, but that a program can write in the ring. */
#include "capture/sources/channel.h"
#include "capture/supervisor.h"

#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

enum { NO_SUCH_PID = 1 << 23 };

static void say_hello(struct capture *capture, uint32_t image, uint32_t forked_from)
{
    const struct hello_message hello = {.head = {MESSAGE_HELLO, image, NO_SUCH_PID},
                                        .pid = NO_SUCH_PID,
                                        .forked_from = forked_from,
                                        .pid_namespace = proc_pid_namespace(getpid())};

    assert_true(agent_message_handle(capture, &hello.head, sizeof hello, capture->origin));
}

static void a_process_cannot_be_forked_from_the_one_that_it_replaces(void **state)
{
    const struct capture_options options = {PROFILE_CPU, .cpu_hz = 100, .wall_hz = 100};
    const struct run_record facts = {.mode = STARTED_BY_LIBRARY, .program = "test"};
    struct recorder *recorder = recorder_new(&options, &facts, NULL, NULL);
    struct capture *capture = &recorder->capture;

    (void)state;
    forwarding_restore_signals(&recorder->forwarding);
    say_hello(capture, 1, 0);
    say_hello(capture, 2, 1);
    assert_int_equal(capture->tree->processes.count, 1);
    assert_int_equal(tree_process(capture->tree, NO_SUCH_PID)->image, 2);
    assert_int_equal(tree_process(capture->tree, NO_SUCH_PID)->record.parent, 0);
    recorder_free(recorder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_cannot_be_forked_from_the_one_that_it_replaces),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
