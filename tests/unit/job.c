/* What a job's summary makes of ranks with chosen wall profiles. */
#include "base/clock.h"
#include "report/text/job_summary.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

static void add_time(struct profile *profile, const char *name, int64_t milliseconds)
{
    const uint32_t location = profile_add_named_location(profile, name);

    profile_add_sample(
        profile, &(struct sample){&location, NULL, (int64_t[]){1, milliseconds * MILLISECOND}, 1});
}

static struct run *second_of(int64_t working, int64_t unsampled)
{
    struct run *run = NEW(struct run);
    struct profile *wall = run->profiles[RUN_WALL] = profile_new();

    run->facts = (struct run_record){.host = "h", .program = "app", .picked_ranks = ""};
    run->engine.refusal = "";
    run->is_finished = true;
    run->duration = SECOND;
    profile_add_type(wall, "samples", "count");
    profile_add_type(wall, "wall", "nanoseconds");
    add_time(wall, "solve", working);
    add_time(wall, FRAME_UNSAMPLED, unsampled);
    add_time(wall, "MPI_Barrier", 1000 - working - unsampled);
    return run;
}

/* Rank 1 works the longest, and the others wait for it. */
static void expect_summary(int64_t unsampled, bool warns)
{
    const struct terminal plain = terminal_of(-1);
    struct job *job = NEW(struct job);
    struct buffer text = {0};

    job->merged = second_of(0, 0);
    for (int rank = 0; rank < 3; rank++) {
        struct run *run = rank == 1 ? second_of(900, 0) : second_of(200, unsampled);

        job_tally(job, rank, run);
        run_free(run);
    }
    job_tally_finish(job);
    job_diagnose(job);
    job_summary_text(job, "out", &(file_names){0}, &plain, &text);
    assert_int_equal(job_straggler(job)->number, 1);
    ARRAY_EACH (hotspot, job->hotspots)
        assert_false(is_mpi_call(hotspot->name));
    assert_int_equal(!!strstr(buffer_text(&text), "750 ms of a rank's wall time is [unsampled]"),
                     warns);
    assert_int_equal(!!strstr(strstr(buffer_text(&text), "\nMPI"), "  [unsampled]\n"), warns);
    buffer_free(&text);
    job_free(job);
}

static void ranks_that_spin_wait_inside_their_calls(void **state)
{
    (void)state;
    expect_summary(20, false);
}

static void ranks_that_yield_get_a_warning_and_are_no_stragglers(void **state)
{
    (void)state;
    expect_summary(750, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_spin_wait_inside_their_calls),
        cmocka_unit_test(ranks_that_yield_get_a_warning_and_are_no_stragglers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
