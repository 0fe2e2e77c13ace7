/* A job's summary.json; docs/clusters.md lists its keys. Released keys keep their meanings. */
#include "report/text/job_summary.h"

#include "base/text/json.h"

enum { SUMMARY_VERSION = 1, MOST_HOTSPOTS = 20, MOST_LISTED = 10000 };

static void add_spread(struct json *json, const struct job *job, const char *key,
                       const struct spread *spread)
{
    json_open_object(json, key);
    json_integer(json, "least", spread->least);
    json_integer(json, "least_rank", job->ranks.items[spread->least_member].number);
    json_integer(json, "mean", spread_mean(spread));
    json_integer(json, "most", spread->most);
    json_integer(json, "most_rank", job->ranks.items[spread->most_member].number);
    json_close(json);
}

static void add_numbers(struct json *json, const char *key, const rank_array *ranks)
{
    json_open_array(json, key);
    ARRAY_EACH (rank, *ranks)
        json_integer(json, NULL, *rank);
    json_close(json);
}

static bool was_killed(const struct job_rank *rank)
{
    return rank->end.ending == ENDING_SIGNAL || rank->end.ending == ENDING_OUT_OF_MEMORY;
}

static void add_troubled_ranks(struct json *json, const struct job *job)
{
    rank_array killed = {0}, unfinished = {0}, weaker = job_weaker_ranks(job);

    ARRAY_EACH (rank, job->ranks) {
        if (!rank->is_finished)
            ARRAY_PUSH(unfinished, rank->number);
        else if (was_killed(rank))
            ARRAY_PUSH(killed, rank->number);
    }
    add_numbers(json, "missing_ranks", &job->missing);
    add_numbers(json, "unreadable_ranks", &job->unreadable);
    add_numbers(json, "stale_ranks", &job->stale);
    add_numbers(json, "killed_ranks", &killed);
    add_numbers(json, "unfinished_ranks", &unfinished);
    add_numbers(json, "weaker_ranks", &weaker);
    ARRAY_FREE(killed);
    ARRAY_FREE(unfinished);
    ARRAY_FREE(weaker);
}

static void add_rank(struct json *json, const struct job *job, const struct job_rank *rank,
                     bool has_mpi)
{
    json_open_object(json, NULL);
    json_integer(json, "rank", rank->number);
    json_string(json, "host", rank->host);
    json_string(json, "engine", engine_name(rank->engine));
    json_string(json, "ending", job_rank_ending(rank));
    if (was_killed(rank) || rank->end.ending == ENDING_EXIT)
        json_integer(json, was_killed(rank) ? "signal" : "status", rank->end.status);
    json_integer(json, "elapsed_ns", rank->elapsed);
    if (rank->has_cpu)
        json_integer(json, "cpu_ns", rank->cpu);
    if (job->merged->profiles[RUN_GPU])
        json_integer(json, "gpu_ns", rank->gpu);
    if (run_has_heap(job->merged))
        json_integer(json, "heap_peak_bytes", rank->heap_peak);
    if (job->resident.most)
        json_integer(json, "resident_bytes", rank->resident);
    if (has_mpi) {
        json_integer(json, "mpi_ns", rank->in_mpi);
        json_integer(json, "outside_mpi_ns", rank->outside_mpi);
    }
    json_string(json, "hottest", rank->hottest);
    json_string(json, "page", rank->page);
    json_close(json);
}

static void add_hotspots(struct json *json, const struct job *job)
{
    json_open_array(json, "hotspots");
    for (size_t i = 0; i < MIN(job->hotspots.count, MOST_HOTSPOTS); i++) {
        const struct job_hotspot *hotspot = &job->hotspots.items[i];

        json_open_object(json, NULL);
        json_string(json, "name", hotspot->name);
        json_known(json, "inlined_in", hotspot->host);
        json_known(json, "named_caller", hotspot->named_caller);
        add_spread(json, job, "own_ns", &hotspot->own);
        json_close(json);
    }
    json_close(json);
}

static void add_functions(struct json *json, const struct job *job)
{
    static const char *const keys[][2] = {[RUN_CPU] = {"cpu_self_ns", "cpu_total_ns"},
                                          [RUN_WALL] = {"wall_self_ns", "wall_total_ns"}};
    function_ranking ranking = job_rank_functions(job);

    json_integer(json, "function_count", (int64_t)ranking.count);
    json_open_array(json, "functions");
    for (size_t i = 0; i < MIN(ranking.count, MOST_LISTED); i++) {
        json_open_object(json, NULL);
        json_string(json, "name", ranking.items[i]->name);
        for (size_t kind = 0; kind < COUNT(keys); kind++)
            if (job->merged->profiles[kind]) {
                add_spread(json, job, keys[kind][0], &ranking.items[i]->time[kind].self);
                add_spread(json, job, keys[kind][1], &ranking.items[i]->time[kind].total);
            }
        json_close(json);
    }
    json_close(json);
    ARRAY_FREE(ranking);
}

static void add_phase(struct json *json, const struct job *job, const struct job_phase *phase)
{
    json_open_object(json, NULL);
    json_string(json, "name", phase->name);
    json_integer(json, "ranks", (int64_t)phase->ranks);
    add_spread(json, job, "elapsed_ns", &phase->elapsed);
    if (job->merged->profiles[RUN_CPU])
        add_spread(json, job, "cpu_ns", &phase->cpu);
    if (job->merged->profiles[RUN_GPU])
        add_spread(json, job, "gpu_ns", &phase->gpu);
    if (run_has_heap(job->merged))
        add_spread(json, job, "allocated_bytes", &phase->allocated);
    json_close(json);
}

static void add_totals(struct json *json, const struct job *job)
{
    json_open_object(json, "totals");
    add_spread(json, job, "elapsed_ns", &job->elapsed);
    if (job->merged->profiles[RUN_CPU])
        add_spread(json, job, "cpu_ns", &job->cpu);
    if (job->merged->profiles[RUN_GPU])
        add_spread(json, job, "gpu_ns", &job->gpu);
    if (run_has_heap(job->merged))
        add_spread(json, job, "heap_peak_bytes", &job->heap_peak);
    if (job->resident.most)
        add_spread(json, job, "resident_bytes", &job->resident);
    json_close(json);
}

void job_summary_json(const struct job *job, const file_names *files, struct buffer *out)
{
    const struct run_record *facts = &job->merged->facts;
    static const char *const measures[] = {"outside_mpi_ns", "elapsed_ns", "cpu_ns"};
    const enum job_measure measure = job_straggler_measure(job);
    struct json json = {.out = out, .indented = true};

    json_open_object(&json, NULL);
    json_integer(&json, "version", SUMMARY_VERSION);
    json_string(&json, "job", facts->job);
    json_string(&json, "command", facts->command);
    json_integer(&json, "started_unix_ns", facts->started);
    json_string(&json, "engine", engine_name(job_engine(job)));
    if (facts->rank_count)
        json_integer(&json, "rank_count", facts->rank_count);
    if (*facts->picked_ranks)
        json_string(&json, "picked_ranks", facts->picked_ranks);
    json_strings(&json, "warnings", job->merged->warnings.items, job->merged->warnings.count);
    add_troubled_ranks(&json, job);
    add_totals(&json, job);
    json_open_object(&json, "straggler");
    json_integer(&json, "rank", job_straggler(job)->number);
    json_string(&json, "by", measures[measure]);
    json_close(&json);
    add_hotspots(&json, job);
    add_functions(&json, job);
    json_open_array(&json, "phases");
    for (size_t i = 0; i < MIN(job->phases.count, MOST_LISTED); i++)
        add_phase(&json, job, &job->phases.items[i]);
    json_close(&json);
    json_open_array(&json, "ranks");
    ARRAY_EACH (rank, job->ranks)
        add_rank(&json, job, rank, measure == BY_OUTSIDE_MPI);
    json_close(&json);
    json_strings(&json, "files", files->items, files->count);
    json_close(&json);
}
