#include "profile/load/loader.h"

#include "base/clock.h"
#include "base/text/secrets.h"
#include "profile/load/memory/lost.h"
#include "profile/load/namesakes.h"
#include "recording/reader.h"

enum { MAX_WARNINGS = 1000 };

const char *run_copy_text(struct run *run, const char *text)
{
    return arena_copy(&run->arena, text, strlen(text));
}

void run_warn(struct run *run, const char *format, ...)
{
    char *text = FORMATTED(format);

    if (run->warnings.count < MAX_WARNINGS)
        ARRAY_PUSH(run->warnings, run_copy_text(run, text));
    free(text);
}

static void take_facts(struct run *run, const struct record *record)
{
    struct run_record *facts = &run->facts;
    struct buffer command = {0};

    *facts = record->run;
    /* Version 0.1.0 recorded it unmasked. */
    text_add_masked_command(&command, (const char *[]){facts->command, NULL}, ' ');
    facts->command = run_copy_text(run, buffer_text(&command));
    buffer_free(&command);
    facts->program = run_copy_text(run, facts->program);
    facts->host = run_copy_text(run, facts->host);
    facts->version = run_copy_text(run, facts->version);
    facts->job = run_copy_text(run, facts->job);
    facts->known_leaks = run_copy_text(run, facts->known_leaks);
    facts->picked_ranks = run_copy_text(run, facts->picked_ranks);
    run->start = record->time;
}

static void survey(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;

    run->duration = MAX(run->duration, record->time);
    switch (record->type) {
    case RECORD_RUN:
        if (!run->facts.profiles)
            take_facts(run, record);
        break;
    case RECORD_ENGINE:
        run->engine = record->engine;
        run->engine.engine = (int64_t)((uint64_t)run->engine.engine % ENGINE_LIMIT);
        run->engine.refusal = run_copy_text(run, record->engine.refusal);
        break;
    case RECORD_WARNING:
        run_warn(run, "%s", record->warning.text);
        if ((uint64_t)record->warning.code < WARNING_CODE_LIMIT)
            run->warning_of[record->warning.code] = run_copy_text(run, record->warning.text);
        break;
    case RECORD_END:
        run->is_finished = is_amount(record->end.user) && is_amount(record->end.system);
        run->end = run->is_finished ? record->end : run->end;
        break;
    case RECORD_PHASE:
        phases_note_marker(loader, record);
        break;
    case RECORD_CPU:
        loader->kinds_seen |= PROFILE_CPU;
        add_amount(&loader->cpu_total, is_amount(record->cpu.weight) ? record->cpu.weight : 0);
        break;
    case RECORD_WALL:
        loader->kinds_seen |= PROFILE_WALL;
        time_survey_wall(loader, record);
        break;
    case RECORD_SAMPLE:
        /* Nobody asks for this kind; it is there where it was needed. */
        if (record->sample.kind == SAMPLE_TOUCHED)
            loader->kinds_seen |= PROFILE_FIRST_SAMPLED << SAMPLE_TOUCHED;
        break;
    case RECORD_BLAME:
        blame_survey(loader, record);
        break;
    case RECORD_HEAP_TOTAL:
        loader->kinds_seen |= PROFILE_HEAP;
        heap_survey(loader, record);
        break;
    case RECORD_GPU_STREAM:
    case RECORD_GPU_SITE:
        loader->kinds_seen |= PROFILE_GPU;
        gpu_define(loader, record);
        break;
    case RECORD_PROCESS_END:
        if (!catalog_process(loader, record->process_end.process)->ended)
            catalog_process(loader, record->process_end.process)->ended = record->time;
        break;
    default:
        catalog_define(loader, record);
    }
}

static bool is_period(int64_t value)
{
    return value > 0 && value <= 3600 * SECOND;
}

/* The first chunk holds the facts, and it too can be damaged. */
static void complete_facts(struct loader *loader)
{
    struct run *run = loader->run;
    struct run_record *facts = &run->facts;

    facts->profiles |= loader->kinds_seen;
    facts->started = is_amount(facts->started / 4) ? facts->started : 0;
    facts->cpu_period = is_period(facts->cpu_period) ? facts->cpu_period : 1;
    facts->wall_period = is_period(facts->wall_period) ? facts->wall_period : 10000000;
    if (!*facts->program && run->processes.count)
        facts->command = facts->program = run->processes.items[0].name;
    ARRAY_EACH (process, run->processes) {
        process->ended = process->ended ? process->ended : run->duration;
        process->parent = process->parent ? map_get(&loader->processes, process->parent) : 0;
    }
    run->timeline.bucket_length = (run->duration - run->start) / TIMELINE_BUCKETS + 1;
}

static void add_collection(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    const int64_t pause = record->collection.pause;
    const size_t bucket = timeline_bucket(run, record->time);

    if (!is_amount(pause))
        return;
    run->collections.count++;
    run->collections.longest_pause = MAX(run->collections.longest_pause, pause);
    add_amount(&run->collections.pauses, pause);
    run->timeline.collections[bucket]++;
    add_amount(&run->timeline.pauses[bucket], pause);
    if (run->observer)
        run->observer->collection(run->observer,
                                  catalog_process(loader, record->collection.process), record->time,
                                  pause);
}

static void replay(struct loader *loader, struct reader *reader)
{
    struct resident_loader resident = {0};
    struct lost_loader lost = {0};
    struct record record;

    time_begin(loader);
    blame_begin(loader);
    gpu_begin(loader);
    samples_begin(loader);
    while (reader_next(reader, &record)) {
        if (!is_amount(record.time))
            continue;
        if (record.type == RECORD_CPU) {
            time_add_cpu(loader, &record);
        } else if (record.type == RECORD_WALL) {
            time_add_wall(loader, &record);
        } else if (record.type == RECORD_GPU) {
            gpu_add(loader, &record);
        } else if (record.type == RECORD_COLLECTION) {
            add_collection(loader, &record);
        } else if (record.type == RECORD_SAMPLE) {
            samples_add(loader, &record);
        } else {
            blame_replay(loader, &record);
            heap_replay(loader, &record);
            lost_replay(loader, &lost, &record);
            resident_replay(loader, &resident, &record);
        }
    }
    time_end(loader);
    blame_end(loader);
    samples_end(loader);
    heap_end(loader);
    lost_end(loader, &lost);
    resident_end(loader, &resident);
    phases_sum_cpu(loader->run);
}

static void free_loader(struct loader *loader)
{
    for (size_t type = 0; type < RECORD_TYPE_LIMIT; type++)
        id_map_free(&loader->definitions[type], NULL);
    ARRAY_FREE(loader->functions);
    map_free(&loader->processes);
    map_free(&loader->threads);
    map_free(&loader->modules);
    map_free(&loader->phase_by_ordinal);
    arena_free(&loader->arena);
    intern_free(&loader->phase_names);
    intern_free(&loader->benchmark_names);
    ARRAY_FREE(loader->group_last_ordinals);
    ARRAY_FREE(loader->known_phase_names);
}

struct run *run_read(struct reader *reader, struct run_observer *observer)
{
    struct record record;
    size_t records = 0;
    struct run *run = NEW(struct run);
    struct loader loader = {.run = run};

    run->observer = observer;
    run->facts = (struct run_record){.command = "", .program = "", .host = "", .version = ""};
    run->facts.job = run->facts.picked_ranks = "";
    run->engine = (struct engine_record){.sees_kernel = true, .refusal = ""};
    for (; reader_next(reader, &record); records++)
        if (is_amount(record.time))
            survey(&loader, &record);
    run->range = *reader_range(reader);
    run->damaged_bytes = reader_damage(reader);
    namesakes_mark(loader.functions.items, loader.functions.count, &run->arena);
    complete_facts(&loader);
    phases_complete(&loader);
    reader_rewind(reader);
    replay(&loader, reader);
    gpu_end(&loader, reader);
    note_origins(run);
    free_loader(&loader);
    if (records)
        return run;
    run_free(run);
    return NULL;
}

struct run *run_load_range(const char *folder, const struct buffer *unwritten,
                           const struct range *range, struct run_observer *observer,
                           struct error *error)
{
    struct reader *reader = reader_open_range(folder, unwritten, range, error);
    struct run *run = reader ? run_read(reader, observer) : NULL;

    if (reader && !run)
        error_set(
            error,
            "%s holds no whole chunk of a recording: it was cut short or damaged at its very start",
            folder);
    return run;
}

struct run *run_load(const char *folder, struct error *error)
{
    return run_load_range(folder, NULL, &WHOLE_RANGE, NULL, error);
}

void run_free(struct run *run)
{
    if (!run)
        return;
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++) {
        profile_free(run->profiles[kind]);
        ARRAY_FREE(run->timeline.entries[kind]);
    }
    ARRAY_EACH (process, run->processes)
        ARRAY_FREE(process->mappings);
    ARRAY_EACH (group, run->phase_groups)
        profile_free(group->heap);
    ARRAY_FREE(run->processes);
    ARRAY_FREE(run->threads);
    ARRAY_FREE(run->wall_origins);
    ARRAY_FREE(run->wakes);
    ARRAY_FREE(run->deadlocks);
    ARRAY_FREE(run->modules);
    ARRAY_FREE(run->phases);
    ARRAY_FREE(run->phase_groups);
    ARRAY_FREE(run->warnings);
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        for (size_t column = 0; column < HEAP_COLUMNS; column++)
            ARRAY_FREE(run->variances[kind][column]);
    ARRAY_FREE(run->heap.findings);
    ARRAY_FREE(run->lost.findings);
    ARRAY_FREE(run->lost.unscanned);
    gpu_free(&run->gpu);
    arena_free(&run->arena);
    free(run);
}

unsigned run_engines(const struct run *run)
{
    unsigned used = 0;

    ARRAY_EACH (process, run->processes)
        used |= process->engines;
    return used ? used : 1U << run->engine.engine;
}

enum engine_kind run_engine(const struct run *run)
{
    const unsigned used = run_engines(run);

    if (used & 1U << run->engine.engine)
        return (enum engine_kind)run->engine.engine;
    return (enum engine_kind)__builtin_ctz(used);
}
