/* Launchers nest: mpirun inside a Slurm allocation starts one daemon a node with srun, and its
 * ranks inherit that daemon's SLURM_PROCID. So MPI's own variables come first. */
#include "cli/session/rank.h"

#include "base/map.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "cli/messages.h"
#include "profile/job/rank_list.h"

#include <stdio.h>

/* Slurm numbers its batch, interactive and external steps from here up. */
#define FIRST_SPECIAL_STEP INT64_C(0xfffffff0)

/* -1 unless the variable holds a number below `limit`. */
static int64_t number_in(const char *variable, int64_t limit)
{
    const char *text = getenv(variable);
    int64_t number;

    return text && parse_count(text, &number) && number < limit ? number : -1;
}

static int64_t slurm_step(void)
{
    return number_in(getenv("SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID",
                     FIRST_SPECIAL_STEP);
}

static int64_t slurm_task_count(void)
{
    return number_in(getenv("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
                     RANK_LIMIT + 1);
}

/* A batch script and the shell of salloc are task 0 too, but of no step. */
static int64_t slurm_task(void)
{
    const int64_t task = number_in("SLURM_PROCID", RANK_LIMIT);

    return task == 0 && slurm_step() < 0 ? -1 : task;
}

static bool is_shell_of_srun_pty(void)
{
    return getenv("SLURM_PTY_PORT") && slurm_task() == 0 && slurm_task_count() <= 1 &&
           !getenv("OMPI_COMM_WORLD_RANK") && number_in("PMI_SIZE", RANK_LIMIT + 1) <= 1;
}

static void name_job(struct rank *rank)
{
    /* Open MPI 4's namespace has 16 bits that vary, so its random key for the job goes in too. */
    static const char *const marks[] = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports",
                                        "PMI_JOBID", "PMI_KVSNAME"};
    const char *space = getenv("PMIX_NAMESPACE");
    const long long job = number_in("SLURM_JOB_ID", INT64_MAX), step = slurm_step();
    const long long restarts = number_in("SLURM_RESTART_COUNT", INT32_MAX);
    uint64_t hash = 0;

    if (job >= 0 && step >= 0 && (!space || text_starts_with(space, "slurm."))) {
        snprintf(rank->job, sizeof rank->job, restarts > 0 ? "%lld.%lld-%lld" : "%lld.%lld", job,
                 step, restarts);
        return;
    }
    for (size_t i = 0; i < COUNT(marks); i++) {
        const char *mark = getenv(marks[i]);

        hash = mark ? hash_mix(hash ^ hash_text(mark)) : hash;
    }
    if (hash)
        snprintf(rank->job, sizeof rank->job, "%08x", (uint32_t)hash);
}

struct rank rank_of_environment(void)
{
    static const char *const launchers[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"PMIX_RANK", "PMI_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"PMI_ID", "PMI_SIZE"}}; /* mpiexec -pmi-port */
    int64_t number = -1, count = -1;

    for (size_t i = 0; i < COUNT(launchers) && number < 0; i++)
        if ((number = number_in(launchers[i][0], RANK_LIMIT)) >= 0)
            count = number_in(launchers[i][1], RANK_LIMIT + 1);
    if (number < 0)
        number = slurm_task();
    if (number < 0 || is_shell_of_srun_pty())
        return (struct rank){0};
    if (count < 0 && number == slurm_task())
        count = slurm_task_count();

    struct rank rank = {true, (int)number, count > number ? (int)count : 0};

    name_job(&rank);
    return rank;
}

bool rank_is_left_out(const char *list)
{
    if (!list)
        return false;

    const struct rank rank = rank_of_environment();

    if (!rank.is_in_job)
        print_warning("--ranks is ignored, since this is no rank of a job; put vigil after mpirun "
                      "or srun, as in `mpirun -n 4 vigil run --ranks 0 -- ./program`");
    else if (rank.number == 0 && rank.count && rank_list_first(list) >= rank.count)
        print_warning("--ranks %s picks none of ranks 0 to %d, so nothing is recorded", list,
                      rank.count - 1);
    return rank.is_in_job && !rank_list_has(list, rank.number);
}
