/* What a job's summaries say of its ranks. Ranks with the same trouble share one warning, so that a
 * thousand of them still fit on a screen. */
#include "report/text/job_summary.h"

#include "base/text/units.h"

/* Ranks, by the text that describes them. */
struct groups {
    struct intern_table texts;
    ARRAY(rank_array) ranks;
};

static void warn(struct job *job, const rank_array *ranks, const char *text)
{
    struct buffer who = {0};

    if (!ranks->count)
        return;
    rank_array_describe(ranks, &who);
    who.bytes[0] = 'R';
    run_warn(job->merged, "%s: %s", buffer_text(&who), text);
    buffer_free(&who);
}

/* Frees `text`. */
static void add_to_group(struct groups *groups, int rank, char *text)
{
    const uint32_t id = intern_text(&groups->texts, text);
    rank_array *ranks = ARRAY_AT(groups->ranks, id);

    ARRAY_PUSH(*ranks, rank);
    free(text);
}

static void warn_of_groups(struct job *job, struct groups *groups)
{
    for (uint32_t i = 0; i < groups->ranks.count; i++) {
        warn(job, &groups->ranks.items[i], interned_bytes(&groups->texts, i));
        ARRAY_FREE(groups->ranks.items[i]);
    }
    ARRAY_FREE(groups->ranks);
    intern_free(&groups->texts);
}

const char *job_rank_ending(const struct job_rank *rank)
{
    return describe_ending(&(struct run){.end = rank->end, .is_finished = rank->is_finished});
}

static void warn_of_endings(struct job *job)
{
    struct groups groups = {0};

    ARRAY_EACH (rank, job->ranks) {
        const int64_t ending = rank->end.ending;

        if (!rank->is_finished)
            add_to_group(&groups, rank->number,
                         xstrdup("killed together with its recorder, or still running. The figures "
                                 "cover what had been recorded."));
        else if (ending == ENDING_SIGNAL || ending == ENDING_OUT_OF_MEMORY ||
                 (ending == ENDING_EXIT && rank->end.status))
            add_to_group(
                &groups, rank->number,
                xasprintf("the program %s, which may show as imbalance.", job_rank_ending(rank)));
    }
    warn_of_groups(job, &groups);
}

/* 0 for the best. */
static int weakness(const struct job_rank *rank)
{
    if (!rank->has_cpu || rank->engine == ENGINE_NONE)
        return 3;
    return rank->engine == ENGINE_PTRACE ? 2 : rank->engine == ENGINE_PERF && !rank->sees_kernel;
}

static const struct job_rank *best_equipped(const struct job *job)
{
    const struct job_rank *best = job->ranks.items;

    ARRAY_EACH (rank, job->ranks)
        best = weakness(rank) < weakness(best) ? rank : best;
    return best;
}

enum engine_kind job_engine(const struct job *job)
{
    return best_equipped(job)->engine;
}

rank_array job_weaker_ranks(const struct job *job)
{
    const int best = weakness(best_equipped(job));
    rank_array weaker = {0};

    ARRAY_EACH (rank, job->ranks)
        if (weakness(rank) > best)
            ARRAY_PUSH(weaker, rank->number);
    return weaker;
}

static char *describe_weakness(const struct job_rank *rank, const struct job_rank *best)
{
    if (!rank->has_cpu)
        return xstrdup("no CPU profile was recorded, so CPU time counts as 0.");
    if (rank->engine == best->engine)
        return xstrdup("a weaker engine than the others: perf without kernel stacks, so time in "
                       "the kernel shows as [kernel].");
    return xasprintf("a weaker engine than the others: %s, not %s%s%s%s. Run `vigil doctor` there.",
                     engine_name(rank->engine), engine_name(best->engine),
                     *rank->refusal ? " (" : "", rank->refusal, *rank->refusal ? ")" : "");
}

static void warn_of_engines(struct job *job)
{
    const struct job_rank *best = best_equipped(job);
    struct groups groups = {0};

    ARRAY_EACH (rank, job->ranks)
        if (weakness(rank) > weakness(best))
            add_to_group(&groups, rank->number, describe_weakness(rank, best));
    warn_of_groups(job, &groups);
}

const struct spread *job_unsampled_waits(const struct job *job)
{
    ARRAY_EACH (function, job->functions)
        if (strcmp(function->name, FRAME_UNSAMPLED) == 0 &&
            function->time[RUN_WALL].total.most > job->elapsed.most / 10)
            return &function->time[RUN_WALL].total;
    return NULL;
}

static void warn_of_unsampled_waits(struct job *job)
{
    const struct spread *unsampled = job_unsampled_waits(job);

    if (unsampled)
        run_warn(job->merged,
                 "Up to %s of a rank's wall time is [unsampled], so the calls that waited show too "
                 "little. Ranks that yield while they wait, as when they outnumber the cores, are "
                 "seldom on a CPU to be sampled. Give each rank a core.",
                 format_duration(unsampled->most).text);
}

enum job_measure job_straggler_measure(const struct job *job)
{
    ARRAY_EACH (rank, job->ranks)
        if (rank->in_mpi)
            return BY_OUTSIDE_MPI;
    return spread_excess(&job->cpu) > spread_excess(&job->elapsed) ? BY_CPU : BY_ELAPSED;
}

const struct job_rank *job_straggler(const struct job *job)
{
    const enum job_measure measure = job_straggler_measure(job);
    const struct job_rank *last = job->ranks.items;

    if (measure != BY_OUTSIDE_MPI)
        return last + (measure == BY_CPU ? job->cpu : job->elapsed).most_member;
    ARRAY_EACH (rank, job->ranks)
        last = rank->outside_mpi > last->outside_mpi ? rank : last;
    return last;
}

void job_diagnose(struct job *job)
{
    warn(job, &job->missing,
         "missing. Vigil never started there, or wrote to a folder that is not shared; if so, copy "
         "each rank-N here.");
    warn(job, &job->unreadable, "left out, since the recording is empty or damaged at its start.");
    warn(job, &job->stale, "the recording is of an earlier job, and was left out.");
    warn_of_endings(job);
    warn_of_engines(job);
    warn_of_unsampled_waits(job);
    ARRAY_EACH (warning, job->warnings)
        warn(job, &warning->ranks, warning->text);
}

enum run_profile job_time_kind(const struct job *job)
{
    return job->merged->profiles[RUN_CPU] ? RUN_CPU : RUN_WALL;
}

static int most_uneven_first(const void *a, const void *b, void *context)
{
    const enum run_profile kind = *(const enum run_profile *)context;
    const struct job_function *left = *(const struct job_function *const *)a;
    const struct job_function *right = *(const struct job_function *const *)b;
    const int64_t keys[][2] = {
        {spread_excess(&left->time[kind].self), spread_excess(&right->time[kind].self)},
        {left->time[kind].self.most, right->time[kind].self.most},
        {spread_excess(&left->time[kind].total), spread_excess(&right->time[kind].total)},
    };

    for (size_t i = 0; i < COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return COMPARE(keys[i][1], keys[i][0]);
    return strcmp(left->name, right->name);
}

function_ranking job_rank_functions(const struct job *job)
{
    enum run_profile kind = job_time_kind(job);
    function_ranking ranking = {0};

    ARRAY_EACH (function, job->functions)
        ARRAY_PUSH(ranking, function);
    if (ranking.count)
        qsort_r((void *)ranking.items, ranking.count, sizeof(void *), most_uneven_first, &kind);
    return ranking;
}
