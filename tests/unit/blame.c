/* The arithmetic of blame, and the texts of command lines. */
#include "capture/blame/debts.h"
#include "capture/tasks/command_lines.h"
#include "profile/lock_words.h"

#include <setjmp.h>

#include <cmocka.h>

static int64_t charged(const struct debt *debt, int64_t thread)
{
    int64_t sum = 0;

    ARRAY_EACH (charge, debt->charges)
        sum += charge->suspect.thread == thread ? charge->amount : 0;
    return sum;
}

static bool is_at_most(void *limit, pid_t candidate)
{
    return candidate <= *(const pid_t *)limit;
}

static void those_who_ended_a_wait_share_all_of_it(void **state)
{
    struct debt debt = {.undecided = 1200};

    (void)state;
    debt_charge(&debt, (struct charge){{1, 1}, 1, 600});
    debt_charge(&debt, (struct charge){{2, 1}, 2, 200});
    debt_charge(&debt, (struct charge){{3, 1}, 3, 1200});
    debt_charge(&debt, (struct charge){{4, 1}, 0, 50});
    assert_false(debt_decide(&debt, is_at_most, &(pid_t){0}) || debt_has_one_candidate(&debt));
    assert_true(debt_decide(&debt, is_at_most, &(pid_t){2}));
    assert_int_equal(charged(&debt, 1), 900);
    assert_int_equal(charged(&debt, 2), 300);
    assert_int_equal(charged(&debt, 3), 0);
    assert_int_equal(charged(&debt, 4), 50);
    assert_int_equal(debt.undecided, 0);
    ARRAY_FREE(debt.charges);
}

static void many_stacks_take_bounded_room_and_lose_no_time(void **state)
{
    struct debt debt = {0};

    (void)state;
    for (debt.credited = 1; debt.credited <= 5000; debt.credited++)
        debt_charge(&debt, (struct charge){{1 + debt.credited % 2, debt.credited}, 0, 10});
    assert_in_range(debt.charges.count, 2, 600);
    assert_int_equal(charged(&debt, 1), 25000);
    assert_int_equal(charged(&debt, 2), 25000);
    ARRAY_FREE(debt.charges);
}

static void a_command_line_is_bounded_and_masked(void **state)
{
    (void)state;
    for (size_t limit = 24; limit < 400; limit++) {
        struct buffer arguments = {0};

        buffer_add(&arguments, "cc\0--token\0sesame", sizeof "cc\0--token\0sesame");
        for (int i = 0; i < 40; i++)
            buffer_printf(&arguments, "%s%c", i == 20 ? "żółć.c" : "-Dżółw", '\0');

        char *text = command_line_text(&arguments, limit);

        assert_in_range(strlen(text), 1, limit);
        assert_null(strstr(text, "sesame"));
        assert_true(limit < 48 || strstr(text, " żółć.c "));
        free(text);
        buffer_free(&arguments);
    }
}

static void a_title_keeps_whole_words(void **state)
{
    (void)state;
    assert_int_equal(title_lasting_part("db: ann idle", "db: ann idly"), strlen("db: ann"));
    assert_int_equal(title_lasting_part("db: ann", "db: ann SELECT"), strlen("db: ann"));
    assert_int_equal(title_lasting_part("db: startup", "db: writer"), 0);
}

static void only_whole_words_name_a_lock(void **state)
{
    (void)state;
    assert_true(is_named_for_taking_lock("LWLockAcquire") &&
                is_named_for_locking("db_mutex_enter"));
    assert_true(is_named_for_unlocking("PGSemaphoreUnlock") &&
                !is_named_for_unlocking("hold_lock"));
    assert_false(is_named_for_locking("read_block") || is_named_for_locking("GetClock") ||
                 is_named_for_locking("Queue<std::mutex>::pop") ||
                 is_named_for_taking_lock("cond_wait_lock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(those_who_ended_a_wait_share_all_of_it),
        cmocka_unit_test(many_stacks_take_bounded_room_and_lose_no_time),
        cmocka_unit_test(a_command_line_is_bounded_and_masked),
        cmocka_unit_test(a_title_keeps_whole_words),
        cmocka_unit_test(only_whole_words_name_a_lock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
