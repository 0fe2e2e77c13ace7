#include "analysis/findings.h"

#include "base/intern.h"
#include "profile/code_kind.h"

enum { FEWEST_CHURNED = 10000 };

#define LARGEST_FIRST(name, type, field) \
    ORDER(name, const type *, COMPARE((*b)->field, (*a)->field))

LARGEST_FIRST(by_peak, struct heap_finding, at_peak.bytes)
LARGEST_FIRST(by_end, struct heap_finding, at_end.bytes)
LARGEST_FIRST(by_growth, struct heap_finding, growth.bytes)
LARGEST_FIRST(by_churn, struct heap_finding, brief_objects)
LARGEST_FIRST(by_holding, struct run_process, heap_at_end.bytes)

static void rank_heap(const struct run *run, struct findings *findings)
{
    ARRAY_EACH (finding, run->heap.findings) {
        if (finding->at_peak.bytes)
            ARRAY_PUSH(findings->at_peak, finding);
        if (finding->at_end.bytes)
            ARRAY_PUSH(findings->at_end, finding);
        if (finding->growth.bytes)
            ARRAY_PUSH(findings->growing, finding);
        if (finding->brief_objects >= FEWEST_CHURNED &&
            finding->brief_objects > finding->objects / 2)
            ARRAY_PUSH(findings->churners, finding);
    }
    ARRAY_SORT(findings->at_peak, by_peak);
    ARRAY_SORT(findings->at_end, by_end);
    ARRAY_SORT(findings->growing, by_growth);
    ARRAY_SORT(findings->churners, by_churn);
    ARRAY_EACH (process, run->processes) {
        if (process->heap_at_end.bytes)
            ARRAY_PUSH(findings->holders, process);
        if (resident_parts_of(process).total >
            (findings->largest ? resident_parts_of(findings->largest).total : 0))
            findings->largest = process;
    }
    ARRAY_SORT(findings->holders, by_holding);
}

static void find_hottest_in_phases(const struct run *run, struct findings *findings)
{
    const struct profile *cpu = run->profiles[RUN_CPU];
    int64_t *most = xcalloc(run->phase_groups.count, sizeof *most);
    struct map groups = {0}, own_times = {0};
    bool *is_own = cpu && run->phases.count ? own_function_names(cpu) : NULL;
    frame_list frames = {0};

    findings->hottest_in_phase = xcalloc(run->phase_groups.count, sizeof(char *));
    for (size_t i = 0; i < run->phase_groups.count; i++)
        findings->hottest_in_phase[i] = "";
    run_map_phase_labels(run, cpu, &groups);
    for (size_t i = 0; is_own && i < cpu->samples.count; i++) {
        const struct sample *sample = &cpu->samples.items[i];
        const struct label *phase = sample_label(cpu, sample, "phase");
        const uint32_t group = phase ? (uint32_t)map_get(&groups, phase->text) : 0;

        sample_program_frames(cpu, sample, &frames);

        const string_id owner = frames.items[frames_owner(&frames, is_own)].name;
        const int64_t own =
            (int64_t)map_get(&own_times, pair_key(group, owner)) + sample->values[TIME_COLUMN];

        map_put(&own_times, pair_key(group, owner), (uint64_t)own);
        if (group && own > most[group - 1]) {
            most[group - 1] = own;
            findings->hottest_in_phase[group - 1] = profile_text(cpu, owner);
        }
    }
    map_free(&groups);
    map_free(&own_times);
    ARRAY_FREE(frames);
    free(is_own);
    free(most);
}

static void find_hotspots(const struct profile *cpu, struct hotspots *hotspots)
{
    hotspots_find_own(cpu, TIME_COLUMN, HOTSPOT_COPIES, hotspots);
    ARRAY_KEEP(row, hotspots->rows, !is_vigil_function(profile_text(cpu, row->name)));
}

void findings_make(const struct run *run, struct findings *findings)
{
    *findings = (struct findings){run};
    if (run->profiles[RUN_CPU])
        find_hotspots(run->profiles[RUN_CPU], &findings->cpu);
    if (run->profiles[RUN_WALL]) {
        waits_find(run, &findings->waits);
        critical_path_find(run, &findings->path);
    }
    if (run->profiles[RUN_BLAME])
        blame_find(run->profiles[RUN_BLAME], &findings->blame);
    commands_find(run, &findings->commands);
    rank_heap(run, findings);
    find_hottest_in_phases(run, findings);
}

void findings_free(struct findings *findings)
{
    hotspots_free(&findings->cpu);
    waits_free(&findings->waits);
    ARRAY_FREE(findings->blame);
    critical_path_free(&findings->path);
    commands_free(&findings->commands);
    ARRAY_FREE(findings->at_peak);
    ARRAY_FREE(findings->at_end);
    ARRAY_FREE(findings->growing);
    ARRAY_FREE(findings->churners);
    ARRAY_FREE(findings->holders);
    free((void *)findings->hottest_in_phase);
}

struct resident_parts resident_parts_of(const struct run_process *process)
{
    const struct resident_record *reading = &process->resident;
    const int64_t own = reading->anonymous + reading->shared;
    const int64_t mapped = MIN(reading->mapped, own),
                  heap = MIN(reading->heap, MIN(own - mapped, reading->anonymous));

    return (struct resident_parts){
        own + reading->files, heap, mapped, reading->files, own - mapped - heap,
        reading->heap - heap};
}
