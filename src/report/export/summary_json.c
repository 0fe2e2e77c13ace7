/* summary.json; docs/outputs.md lists its keys. Released keys keep their names and meanings. */
#include "report/text/summary.h"

#include "analysis/collector.h"
#include "base/text/json.h"
#include "profile/hot_functions.h"
#include "report/export/waiting_json.h"
#include "report/gpu_report.h"

#include <math.h>

enum { SUMMARY_VERSION = 1, MOST_ROWS = 20, MOST_LISTED = 1000 };

static void add_ending(struct json *json, const struct run *run)
{
    static const char *const kinds[ENDING_LIMIT] = {"ended", "exit", "signal", "out_of_memory",
                                                    "running"};
    const bool is_known = run->is_finished && (uint64_t)run->end.ending < ENDING_LIMIT;

    json_open_object(json, "ending");
    json_string(json, "kind", is_known ? kinds[run->end.ending] : "unknown");
    if (is_known && run->end.ending == ENDING_EXIT)
        json_integer(json, "status", run->end.status);
    if (is_known && (run->end.ending == ENDING_SIGNAL || run->end.ending == ENDING_OUT_OF_MEMORY))
        json_integer(json, "signal", run->end.status);
    json_string(json, "text", describe_ending(run));
    json_close(json);
}

static void add_hotspots(struct json *json, const struct profile *cpu,
                         const struct hotspots *hotspots)
{
    json_open_array(json, "hotspots");
    for (size_t i = 0; i < MIN(MOST_ROWS, hotspots->rows.count) && hotspots->rows.items[i].own;
         i++) {
        const struct hotspot *row = &hotspots->rows.items[i];

        json_open_object(json, NULL);
        json_known(json, "name", profile_text(cpu, row->name));
        json_known(json, "inlined_in", profile_text(cpu, row->host));
        json_known(json, "named_caller", profile_text(cpu, row->named_caller));
        json_known(json, "mostly_in", profile_text(cpu, row->inside));
        json_integer(json, "own_ns", row->own);
        json_integer(json, "total_ns", row->total);
        json_add_place(json, profile_text(cpu, row->file), row->line);
        json_close(json);
    }
    json_close(json);
}

static void add_cpu(struct json *json, const struct findings *findings)
{
    const struct run *run = findings->run;
    const struct profile *cpu = run->profiles[RUN_CPU];
    struct hot_functions compiled;
    frame_list frames = {0};

    hot_functions_find(cpu, TIME_COLUMN, &compiled);
    json_open_object(json, "cpu");
    json_integer(json, "total_ns", findings->cpu.total);
    json_integer(json, "samples", profile_total(cpu, SAMPLES_COLUMN));
    json_number(json, "complete_stacks",
                (double)run->quality.complete / (double)run->quality.with_stack);
    json_number(json, "named_frames", run->quality.named_frames / run->quality.frames);
    add_hotspots(json, cpu, &findings->cpu);
    json_open_array(json, "functions");
    for (size_t i = 0; i < MIN(MOST_ROWS, compiled.rows.count); i++) {
        const struct hot_function *row = &compiled.rows.items[i];

        json_open_object(json, NULL);
        json_string(json, "name", profile_text(cpu, row->name));
        json_known(json, "mostly_in", profile_text(cpu, row->inlined));
        json_integer(json, "self_ns", row->self);
        json_integer(json, "total_ns", row->total);
        json_add_place(json, profile_text(cpu, row->file), row->line);
        json_close(json);
    }
    json_close(json);
    json_open_array(json, "last_stacks");
    for (size_t i = 0; i < run->last_stack_count; i++) {
        sample_frames(cpu, &cpu->samples.items[run->last_stacks[i].sample], &frames);
        json_open_array(json, NULL);
        for (size_t depth = 0; depth < MIN(MOST_ROWS, frames.count); depth++)
            json_string(json, NULL, profile_text(cpu, frames.items[depth].name));
        json_close(json);
    }
    json_close(json);
    json_close(json);
    ARRAY_FREE(compiled.rows);
    ARRAY_FREE(frames);
}

static void add_event(struct json *json, enum run_profile kind, const struct profile *profile)
{
    struct hot_functions hot = {0};

    hot_functions_find(profile, TIME_COLUMN, &hot);
    json_open_object(json, profile_kinds[kind].name);
    json_integer(json, "total", hot.total);
    json_integer(json, "samples", profile_total(profile, SAMPLES_COLUMN));
    json_open_array(json, "functions");
    for (size_t i = 0; i < MIN(MOST_ROWS, hot.rows.count); i++) {
        json_open_object(json, NULL);
        json_string(json, "name", profile_text(profile, hot.rows.items[i].name));
        json_integer(json, "self", hot.rows.items[i].self);
        json_integer(json, "total", hot.rows.items[i].total);
        json_close(json);
    }
    json_close(json);
    json_close(json);
    ARRAY_FREE(hot.rows);
}

static void add_events(struct json *json, const struct run *run)
{
    EACH_KIND (kind)
        if (profile_kinds[kind].section && !is_event_kind(kind) && run->profiles[kind])
            add_event(json, kind, run->profiles[kind]);
    if (!(run->facts.profiles & PROFILE_EVENTS))
        return;
    json_open_object(json, "events");
    EACH_KIND (kind)
        if (is_event_kind(kind) && run->profiles[kind])
            add_event(json, kind, run->profiles[kind]);
    json_close(json);
}

static void add_estimate(struct json *json, const char *key, struct estimate estimate)
{
    json_open_object(json, key);
    json_integer(json, "bytes", estimate.bytes);
    json_number(json, "standard_error", round(sqrt(estimate.variance)));
    json_close(json);
}

static void add_culprit(struct json *json, const struct culprit *culprit)
{
    json_string(json, "function", culprit->function);
    json_known(json, "caller", culprit->caller);
    json_add_place(json, culprit->file, culprit->line);
}

static void add_ranking(struct json *json, const char *key, const heap_ranking *ranking)
{
    json_open_array(json, key);
    for (size_t i = 0; i < MIN(MOST_ROWS, ranking->count); i++) {
        const struct heap_finding *finding = ranking->items[i];

        json_open_object(json, NULL);
        add_culprit(json, &finding->culprit);
        add_estimate(json, "at_peak", finding->at_peak);
        add_estimate(json, "at_end", finding->at_end);
        add_estimate(json, "allocated", finding->allocated);
        if (finding->growth.bytes)
            add_estimate(json, "growth", finding->growth);
        json_integer(json, "blocks", finding->objects);
        json_integer(json, "short_lived_blocks", finding->brief_objects);
        json_close(json);
    }
    json_close(json);
}

static void add_heap(struct json *json, const struct findings *findings)
{
    const struct run *run = findings->run;

    json_open_object(json, "heap");
    if (run->heap.absence)
        json_string(json, "not_recorded", run->heap.absence);
    json_integer(json, "samples", run->heap.samples);
    add_estimate(json, "peak", run->heap.peak);
    json_integer(json, "peak_at_ns", run->heap.peak_time);
    add_estimate(json, "allocated", run->heap.allocated);
    json_integer(json, "blocks", run->heap.objects);
    if (run->heap.at_peak[FATE_PENDING] || run->heap.at_peak[FATE_SURVIVED]) {
        json_integer(json, "survived_at_peak_bytes", run->heap.at_peak[FATE_SURVIVED]);
        json_integer(json, "survived_at_end_bytes", run->heap.at_end[FATE_SURVIVED]);
    }
    add_ranking(json, "peak_holders", &findings->at_peak);
    add_ranking(json, "end_holders", &findings->at_end);
    add_ranking(json, "likely_leaks", &findings->growing);
    add_ranking(json, "churn", &findings->churners);
    json_close(json);
}

static void add_lost(struct json *json, const struct run *run)
{
    json_open_object(json, "lost");
    add_estimate(json, "total", run->lost.total.amount);
    json_integer(json, "blocks", run->lost.total.objects);
    json_integer(json, "suppressed_bytes", run->lost.suppressed);
    json_integer(json, "scanned_processes", run->lost.scanned);
    json_integer(json, "scanned_blocks", run->lost.blocks);
    json_integer(json, "longest_hold_ns", run->lost.longest_hold);
    json_integer(json, "longest_scan_ns", run->lost.longest_scan);
    json_integer(json, "largest_copy_bytes", run->lost.largest_copy);
    json_open_array(json, "leaks");
    for (size_t i = 0; i < MIN(MOST_ROWS, run->lost.findings.count); i++) {
        json_open_object(json, NULL);
        add_culprit(json, &run->lost.findings.items[i].culprit);
        add_estimate(json, "lost", run->lost.findings.items[i].amount);
        json_integer(json, "blocks", run->lost.findings.items[i].objects);
        json_close(json);
    }
    json_close(json);
    json_open_array(json, "not_scanned");
    for (size_t i = 0; i < MIN(MOST_LISTED, run->lost.unscanned.count); i++) {
        json_open_object(json, NULL);
        json_string(json, "process", run->lost.unscanned.items[i].process);
        json_string(json, "reason", run->lost.unscanned.items[i].reason);
        json_close(json);
    }
    json_close(json);
    json_close(json);
}

static void add_collector(struct json *json, const struct run *run)
{
    json_open_object(json, "collector");
    json_integer(json, "collections", run->collections.count);
    json_integer(json, "pauses_ns", run->collections.pauses);
    json_integer(json, "longest_pause_ns", run->collections.longest_pause);
    if (run->profiles[RUN_CPU])
        json_integer(json, "cpu_ns", collector_cpu(run, NULL));
    json_close(json);
}

static void add_resident(struct json *json, const struct run_process *process)
{
    const struct resident_parts parts = resident_parts_of(process);

    json_open_object(json, "resident");
    json_integer(json, "bytes", parts.total);
    json_integer(json, "highest_bytes", process->resident.highest);
    json_integer(json, "heap_bytes", parts.heap);
    json_integer(json, "own_mapping_bytes", parts.mapped);
    json_integer(json, "file_bytes", parts.files);
    json_integer(json, "other_bytes", parts.rest);
    json_open_array(json, "own_mappings");
    for (size_t i = 0; i < MIN(MOST_ROWS, process->mappings.count); i++) {
        json_open_object(json, NULL);
        add_culprit(json, &process->mappings.items[i].culprit);
        json_integer(json, "mapped_bytes", process->mappings.items[i].size);
        json_integer(json, "resident_bytes", process->mappings.items[i].resident);
        json_close(json);
    }
    json_close(json);
    json_close(json);
}

static void add_process(struct json *json, const struct run *run, const struct run_process *process)
{
    json_open_object(json, NULL);
    json_string(json, "name", process->name);
    json_integer(json, "pid", process->pid);
    json_known(json, "command", process->command);
    json_known(json, "title", process->title);
    json_open_array(json, "engines");
    for (enum engine_kind engine = ENGINE_PERF; engine < ENGINE_LIMIT; engine++)
        if (process->engines & 1U << engine)
            json_string(json, NULL, engine_name(engine));
    json_close(json);
    json_integer(json, "cpu_ns", process->cpu);
    if (run->profiles[RUN_HEAP] && (process->heap_visible || process->own_heap_visible))
        add_estimate(json, "heap_at_end", process->heap_at_end);
    if (resident_parts_of(process).total)
        add_resident(json, process);
    json_close(json);
}

static void add_phase(struct json *json, const struct findings *findings, size_t index)
{
    const struct phase_group *group = &findings->run->phase_groups.items[index];

    json_open_object(json, NULL);
    json_string(json, "name", group->name);
    json_string(json, "benchmark", group->benchmark);
    json_integer(json, "count", group->count);
    json_integer(json, "elapsed_ns", group->time);
    if (findings->run->profiles[RUN_CPU]) {
        json_integer(json, "cpu_ns", group->cpu);
        json_known(json, "hottest", findings->hottest_in_phase[index]);
    }
    if (findings->run->profiles[RUN_GPU])
        json_integer(json, "gpu_ns", group->gpu);
    if (findings->run->profiles[RUN_HEAP]) {
        json_integer(json, "allocated_bytes", group->bytes);
        json_integer(json, "blocks", group->objects);
        json_integer(json, "live_bytes", group->live);
        json_integer(json, "peak_bytes", group->peak);
    }
    json_close(json);
}

void summary_json(const struct findings *findings, const file_names *files, struct buffer *out)
{
    const struct run *run = findings->run;
    struct json json = {.out = out, .indented = true};

    json_open_object(&json, NULL);
    json_integer(&json, "version", SUMMARY_VERSION);
    json_string(&json, "command", run->facts.command);
    json_string(&json, "host", run->facts.host);
    if (*run->facts.job) {
        json_string(&json, "job", run->facts.job);
        json_integer(&json, "rank", run->facts.rank);
    }
    json_integer(&json, "started_unix_ns", run->facts.started);
    json_string(&json, "engine", engine_name(run_engine(run)));
    if (*run->engine.refusal)
        json_string(&json, "why_not_perf", run->engine.refusal);
    add_ending(&json, run);
    json_integer(&json, "elapsed_ns", run->duration);
    if (run_is_partial(run)) {
        json_open_object(&json, "range");
        json_integer(&json, "from_ns", run->start);
        json_integer(&json, "to_ns", run->duration);
        json_close(&json);
    }
    json_integer(&json, "user_ns", run->end.user);
    json_integer(&json, "system_ns", run->end.system);
    json_strings(&json, "warnings", run->warnings.items, run->warnings.count);
    if (run->profiles[RUN_CPU])
        add_cpu(&json, findings);
    json_add_waiting(&json, findings);
    if (run->profiles[RUN_HEAP])
        add_heap(&json, findings);
    if (run->profiles[RUN_LOST])
        add_lost(&json, run);
    if (run->collections.count)
        add_collector(&json, run);
    if (run->profiles[RUN_GPU])
        json_add_gpu(&json, run);
    add_events(&json, run);
    json_open_array(&json, "phases");
    for (size_t i = 0; i < MIN(MOST_LISTED, run->phase_groups.count); i++)
        add_phase(&json, findings, i);
    json_close(&json);
    json_integer(&json, "process_count", findings->commands.process_count);
    json_open_array(&json, "processes");
    for (size_t i = 0; i < MIN(MOST_LISTED, run->processes.count); i++)
        add_process(&json, run, &run->processes.items[i]);
    json_close(&json);
    json_strings(&json, "files", files->items, files->count);
    json_close(&json);
}
