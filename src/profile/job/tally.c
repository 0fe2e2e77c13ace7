/* One rank's share of each function, phase and total goes into the job's spreads. */
#include "profile/job/job.h"

#include "base/text/escape.h"
#include "profile/filter.h"
#include "profile/hot_functions.h"
#include "profile/hotspots.h"

#include <ctype.h>

enum { MOST_WARNINGS = 100 };

struct tally {
    int64_t self, total;
    size_t last_sample; /* plus one, so that recursion counts once */
};

static struct job_function *find_function(struct job *job, const char *name)
{
    const uint32_t id = intern_text(&job->function_names, name);
    struct job_function *function = ARRAY_AT(job->functions, id);

    function->name = interned_bytes(&job->function_names, id);
    return function;
}

static void tally_functions(struct job *job, const struct profile *profile, enum run_profile kind)
{
    const size_t names = profile_string_count(profile);
    struct tally *tallies = xcalloc(names, sizeof *tallies);

    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];

        for (size_t depth = 0; depth < sample->depth; depth++) {
            struct tally *tally = &tallies[location_function(profile, sample->stack[depth])];

            tally->self += depth == 0 ? sample->values[TIME_COLUMN] : 0;
            tally->total += tally->last_sample == i + 1 ? 0 : sample->values[TIME_COLUMN];
            tally->last_sample = i + 1;
        }
    }
    for (string_id name = 0; name < names; name++) {
        if (!tallies[name].total)
            continue;

        struct job_function *function = find_function(job, profile_text(profile, name));

        spread_add(&function->time[kind].self, job->ranks.count, tallies[name].self);
        spread_add(&function->time[kind].total, job->ranks.count, tallies[name].total);
    }
    free(tallies);
}

bool is_mpi_call(const char *function)
{
    return text_starts_with(function + (*function == 'P'), "MPI_");
}

/* The MPI call that a sample lies in, or else its outermost function. */
static const char *call_or_root(const struct profile *profile, const struct sample *sample)
{
    const char *name = "";

    for (uint32_t i = 0; i < sample->depth && !is_mpi_call(name); i++)
        name = profile_text(profile, location_function(profile, sample->stack[i]));
    return name;
}

static bool is_outside_mpi(const struct profile *profile, const struct sample *sample, void *unused)
{
    (void)unused;
    return !is_mpi_call(call_or_root(profile, sample));
}

/* Returns the name of the hottest. A rank with less work spins longer in MPI, which would hide the
 * gap if it counted for the caller. */
static const char *tally_hotspots(struct job *job, const struct profile *whole)
{
    struct profile *profile = profile_filter(whole, is_outside_mpi, NULL);
    const char *hottest = NULL;
    struct hotspots found;

    hotspots_find_own(profile, TIME_COLUMN, HOTSPOT_COPIES, &found);
    for (size_t i = 0; i < found.rows.count && found.rows.items[i].own; i++) {
        const struct hotspot *row = &found.rows.items[i];
        const char *name = profile_text(profile, row->name),
                   *host = profile_text(profile, row->host);
        char *key = xasprintf("%s\n%s", name, host);
        const uint32_t id = intern_text(&job->hotspot_names, key);

        if (id == job->hotspots.count)
            ARRAY_PUSH(job->hotspots,
                       (struct job_hotspot){
                           run_copy_text(job->merged, name), run_copy_text(job->merged, host),
                           run_copy_text(job->merged, profile_text(profile, row->named_caller))});
        spread_add(&job->hotspots.items[id].own, job->ranks.count, row->own);
        hottest = i ? hottest : job->hotspots.items[id].name;
        free(key);
    }
    hotspots_free(&found);
    profile_free(profile);
    return hottest;
}

/* `whole` is what the rank's main thread could have spent. */
static void split_by_mpi(const struct profile *profile, int64_t whole, struct job_rank *rank)
{
    int64_t unsampled = 0;

    ARRAY_EACH (sample, profile->samples) {
        const char *name = call_or_root(profile, sample);

        rank->in_mpi += is_mpi_call(name) ? sample->values[TIME_COLUMN] : 0;
        unsampled += strcmp(name, FRAME_UNSAMPLED) == 0 ? sample->values[TIME_COLUMN] : 0;
    }
    rank->outside_mpi = MAX(whole - rank->in_mpi - unsampled, 0);
}

/* Within a run, phases are grouped by their benchmark names, and so they are across runs. */
static void tally_phase(struct job *job, const struct phase_group *group)
{
    const uint32_t id = intern_text(&job->phase_names, group->benchmark);
    struct job_phase *phase = ARRAY_AT(job->phases, id);

    if (!phase->ranks++)
        phase->name = run_copy_text(job->merged, group->name);
    spread_add(&phase->elapsed, job->ranks.count, group->time);
    spread_add(&phase->cpu, job->ranks.count, group->cpu);
    spread_add(&phase->gpu, job->ranks.count, group->gpu);
    spread_add(&phase->allocated, job->ranks.count, group->bytes);
}

static void tally_warning(struct job *job, int number, const char *text)
{
    struct buffer key = {0};
    uint32_t id;

    for (const char *at = text; *at; at++)
        if (!isdigit((unsigned char)*at))
            buffer_add_byte(&key, *at);
    if (job->warnings.count < MOST_WARNINGS)
        intern_text(&job->warning_keys, buffer_text(&key));
    if (intern_find(&job->warning_keys, buffer_text(&key), key.size, &id)) {
        struct job_warning *warning = ARRAY_AT(job->warnings, id);

        if (!warning->text)
            warning->text = run_copy_text(job->merged, text);
        if (!warning->ranks.count || warning->ranks.items[warning->ranks.count - 1] != number)
            ARRAY_PUSH(warning->ranks, number);
    }
    buffer_free(&key);
}

void job_tally(struct job *job, int number, const struct run *run)
{
    const struct profile *cpu = run->profiles[RUN_CPU], *wall = run->profiles[RUN_WALL];
    struct job_rank rank = {
        .number = number,
        .host = run_copy_text(job->merged, run->facts.host),
        .refusal = run_copy_text(job->merged, run->engine.refusal),
        .engine = run_engine(run),
        .has_cpu = cpu,
        .sees_kernel = run->engine.sees_kernel,
        .is_finished = run->is_finished,
        .end = run->end,
        .elapsed = run->duration - run->start,
        .cpu = cpu ? profile_total(cpu, TIME_COLUMN) : 0,
        .gpu = run->gpu.time,
        .heap_peak = run->heap.peak.bytes,
    };

    ARRAY_EACH (process, run->processes)
        rank.resident = MAX(rank.resident, process->resident.highest);
    for (enum run_profile kind = RUN_CPU; kind <= RUN_WALL; kind++)
        if (run->profiles[kind])
            tally_functions(job, run->profiles[kind], kind);
    if (cpu || wall) {
        rank.hottest = tally_hotspots(job, cpu ? cpu : wall);
        split_by_mpi(wall ? wall : cpu, wall ? rank.elapsed : rank.cpu, &rank);
    }
    ARRAY_EACH (group, run->phase_groups)
        tally_phase(job, group);
    ARRAY_EACH (warning, run->warnings)
        tally_warning(job, number, *warning);
    spread_add(&job->elapsed, job->ranks.count, rank.elapsed);
    spread_add(&job->cpu, job->ranks.count, rank.cpu);
    spread_add(&job->gpu, job->ranks.count, rank.gpu);
    spread_add(&job->heap_peak, job->ranks.count, rank.heap_peak);
    spread_add(&job->resident, job->ranks.count, rank.resident);
    ARRAY_PUSH(job->ranks, rank);
}

static int most_uneven_first(const void *a, const void *b)
{
    const struct job_hotspot *left = a, *right = b;
    const int order = COMPARE(spread_excess(&right->own), spread_excess(&left->own));

    return order ? order : COMPARE(right->own.most, left->own.most);
}

void job_tally_finish(struct job *job)
{
    ARRAY_EACH (hotspot, job->hotspots)
        spread_finish(&hotspot->own, job->ranks.count);
    ARRAY_SORT(job->hotspots, most_uneven_first);
    ARRAY_EACH (function, job->functions)
        for (size_t kind = 0; kind < COUNT(function->time); kind++) {
            spread_finish(&function->time[kind].self, job->ranks.count);
            spread_finish(&function->time[kind].total, job->ranks.count);
        }
    ARRAY_EACH (phase, job->phases) {
        spread_finish(&phase->elapsed, job->ranks.count);
        spread_finish(&phase->cpu, job->ranks.count);
        spread_finish(&phase->gpu, job->ranks.count);
        spread_finish(&phase->allocated, job->ranks.count);
    }
}
