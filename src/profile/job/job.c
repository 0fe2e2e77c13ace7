/* Two passes: the first record of every rank, to tell which job is the latest; then each whole
 * recording, which is added up and freed before the next. */
#include "profile/job/job.h"

#include "profile/load/namesakes.h"
#include "profile/merge.h"
#include "recording/reader.h"

#include <stdio.h>

static char *recording_of(const char *folder, int rank)
{
    return xasprintf("%s/rank-%d/recording", folder, rank);
}

char *job_of_rank(const char *folder, int rank, int64_t *started)
{
    char *path = recording_of(folder, rank), *job = NULL;
    struct error ignored;
    struct reader *reader = reader_open(path, &ignored);

    for (struct record record; reader && !job && reader_next(reader, &record);)
        if (record.type == RECORD_RUN) {
            job = xstrdup(record.run.job);
            *started = record.run.started;
        }
    if (reader)
        reader_close(reader);
    free(path);
    return job;
}

/* Returns a name or NULL for each rank, and in `latest` that of the rank which started last. */
static char **name_jobs(const char *folder, const rank_array *found, const char **latest)
{
    char **names = xcalloc(found->count, sizeof *names);
    int64_t latest_start = INT64_MIN, started = 0;

    *latest = "";
    for (size_t i = 0; i < found->count; i++)
        if ((names[i] = job_of_rank(folder, found->items[i], &started)) && started > latest_start) {
            latest_start = started;
            *latest = names[i];
        }
    return names;
}

static void take_facts(struct run *merged, const struct run_record *facts)
{
    merged->facts = (struct run_record){
        .started = facts->started,
        .rank_count = MIN(MAX(facts->rank_count, 0), RANK_LIMIT),
        .command = run_copy_text(merged, facts->command),
        .program = run_copy_text(merged, facts->program),
        .host = "",
        .version = VIGIL_VERSION,
        .job = run_copy_text(merged, facts->job),
        .picked_ranks = run_copy_text(merged, facts->picked_ranks),
    };
}

static bool add_rank(struct job *job, struct merge *merges, const char *folder, int rank)
{
    char *path = recording_of(folder, rank);
    struct error ignored;
    struct run *run = run_load(path, &ignored), *merged = job->merged;

    free(path);
    if (!run)
        return false;
    if (!job->ranks.count)
        take_facts(merged, &run->facts);
    merged->facts.no_source |= run->facts.no_source;
    merged->facts.started = MIN(merged->facts.started, run->facts.started);
    merged->duration = MAX(merged->duration, run->duration - run->start);
    if (!job->ranks.count || !run->heap.absence)
        merged->heap.absence = run->heap.absence;
    merged->heap.samples += run->heap.samples;
    /* Profiles of one kind always have the same columns, so this cannot fail. */
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        if (run->profiles[kind])
            merge_add(&merges[kind], run->profiles[kind], &ignored);
    job_tally(job, rank, run);
    run_free(run);
    return true;
}

/* Where the launcher gave no count, gaps below the highest rank still show. */
static void find_missing(struct job *job)
{
    const struct run_record *facts = &job->merged->facts;
    const int end = MAX((int)facts->rank_count, job->ranks.items[job->ranks.count - 1].number + 1);
    bool *is_there = xcalloc(RANK_LIMIT, sizeof *is_there);

    ARRAY_EACH (rank, job->ranks)
        is_there[rank->number] = true;
    ARRAY_EACH (rank, job->unreadable)
        is_there[*rank] = true;
    for (int rank = 0; rank < end; rank++)
        if (!is_there[rank] && rank_list_has(facts->picked_ranks, rank))
            ARRAY_PUSH(job->missing, rank);
    free(is_there);
}

static void add_ranks(struct job *job, const char *folder, void (*progress)(const char *step))
{
    static const char *const dropped[] = {"rank", "host", "pid", "tid"};
    struct merge merges[RUN_PROFILE_LIMIT];
    rank_array found = ranks_in_folder(folder);
    const char *latest;
    char **names = name_jobs(folder, &found, &latest), step[64];

    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        merges[kind] = (struct merge){dropped, COUNT(dropped), .counts_runs = true};
    for (size_t i = 0; i < found.count; i++) {
        snprintf(step, sizeof step, "reading rank %zu of %zu", i + 1, found.count);
        if (progress)
            progress(step);
        if (names[i] && strcmp(names[i], latest) != 0)
            ARRAY_PUSH(job->stale, found.items[i]);
        else if (!names[i] || !add_rank(job, merges, folder, found.items[i]))
            ARRAY_PUSH(job->unreadable, found.items[i]);
    }
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        if ((job->merged->profiles[kind] = merges[kind].sum)) {
            merges[kind].sum->duration = job->merged->duration;
            namesakes_unify(merges[kind].sum);
        }
    for (size_t i = 0; i < found.count; i++)
        free(names[i]);
    free((void *)names);
    ARRAY_FREE(found);
}

struct job *job_load(const char *folder, void (*progress)(const char *step), struct error *error)
{
    struct job *job = NEW(struct job);
    bool fits = true;

    job->merged = NEW(struct run);
    add_ranks(job, folder, progress);
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        fits &= !job->merged->profiles[kind] || profile_sums_fit(job->merged->profiles[kind]);
    if (job->ranks.count && fits) {
        find_missing(job);
        job_tally_finish(job);
        return job;
    }
    error_set(error,
              fits ? "no rank in %s has a recording that can be read; each was cut short or "
                     "damaged at its very start"
                   : "the ranks in %s add up to over 2^62; report them one at a time",
              folder);
    job_free(job);
    return NULL;
}

void job_free(struct job *job)
{
    ARRAY_EACH (warning, job->warnings)
        ARRAY_FREE(warning->ranks);
    ARRAY_FREE(job->warnings);
    ARRAY_FREE(job->ranks);
    ARRAY_FREE(job->missing);
    ARRAY_FREE(job->unreadable);
    ARRAY_FREE(job->stale);
    ARRAY_FREE(job->functions);
    ARRAY_FREE(job->hotspots);
    ARRAY_FREE(job->phases);
    intern_free(&job->hotspot_names);
    intern_free(&job->function_names);
    intern_free(&job->phase_names);
    intern_free(&job->warning_keys);
    run_free(job->merged);
    free(job);
}
