/* Running another program as a filter. */
#include "report/tool.h"

#include "base/clock.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include <cmocka.h>

static void more_than_a_pipe_holds_passes_through(void **state)
{
    struct buffer input = {0}, output = {0};
    struct tool tool;

    (void)state;
    buffer_printf(&input, "%*d", 1 << 20, 7);
    assert_true(tool_start(&tool, (char *[]){"cat", NULL}, &input, 60 * SECOND));
    assert_true(tool_finish(&tool, &output, NULL));
    assert_string_equal(buffer_text(&output), buffer_text(&input));
    buffer_free(&input);
    buffer_free(&output);
}

static void input_may_follow_the_start(void **state)
{
    struct buffer piece = {0}, output = {0};
    struct tool tool;

    (void)state;
    buffer_add_text(&piece, "piece ");
    assert_true(tool_start(&tool, (char *[]){"cat", NULL}, NULL, 0));
    tool_feed(&tool, &piece);
    tool_feed(&tool, &piece);
    tool_end_input(&tool, 60 * SECOND);
    assert_true(tool_finish(&tool, &output, NULL));
    assert_string_equal(buffer_text(&output), "piece piece ");
    buffer_free(&piece);
    buffer_free(&output);
}

static void a_tool_that_overruns_is_killed_and_reaped(void **state)
{
    static char *const scripts[] = {"sleep 600", "exec sleep 600 >&-"};
    struct buffer nothing = {0};
    struct error error;
    struct tool tool;

    (void)state;
    for (int i = 0; i < 2; i++) {
        assert_true(tool_start(&tool, (char *[]){"sh", "-c", scripts[i], NULL}, &nothing,
                               50 * MILLISECOND));
        assert_false(tool_finish(&tool, &nothing, &error));
        assert_string_equal(error.text, "sh took over 50.0 ms");
        assert_true(kill(tool.pid, 0) < 0 && errno == ESRCH);
    }
    buffer_free(&nothing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_than_a_pipe_holds_passes_through),
        cmocka_unit_test(input_may_follow_the_start),
        cmocka_unit_test(a_tool_that_overruns_is_killed_and_reaped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
