/* The CPU and wall profiles of a run. */
#include "profile/load/loader.h"

#include "profile/code_kind.h"
#include "profile/hot_functions.h"
#include "profile/load/coverage.h"

/* Samples can outweigh the kernel's account: by chance, where a timer's first hits stand for short
 * threads, and where a hypervisor steals time. Beyond this the profile is scaled to fit. */
#define TOLERATED_EXCESS 1.005

void time_begin(struct loader *loader)
{
    const struct run *run = loader->run;
    const double charged = (double)(run->end.user + run->end.system);

    loader->cpu_scale = charged > 0 && (double)loader->cpu_total > charged * TOLERATED_EXCESS
                            ? charged / (double)loader->cpu_total
                            : 1;
    if (run->facts.profiles & PROFILE_CPU)
        builder_begin(loader, &loader->cpu, RUN_CPU, run->facts.cpu_period);
    if (run->facts.profiles & PROFILE_WALL)
        builder_begin(loader, &loader->wall, RUN_WALL, run->facts.wall_period);
}

static void note_last_stack(struct run *run, uint32_t sample, int64_t time)
{
    size_t replaced = 0;

    while (replaced < run->last_stack_count && run->last_stacks[replaced].sample != sample)
        replaced++;
    if (replaced == run->last_stack_count && replaced < RUN_LAST_STACKS)
        run->last_stack_count++;
    memmove(&run->last_stacks[1], &run->last_stacks[0],
            MIN(replaced, RUN_LAST_STACKS - 1) * sizeof run->last_stacks[0]);
    run->last_stacks[0].sample = sample;
    run->last_stacks[0].time = time;
}

static void tell_observer(struct loader *loader, int64_t thread, struct run_span span)
{
    struct run *run = loader->run;

    if (run->observer) {
        span.thread = catalog_thread(loader, thread);
        run->observer->span(run->observer, run, &span);
    }
}

/* `span` lies within one phase, or is a sample's, which counts for the phase at its end. */
static uint32_t add_cpu_span(struct loader *loader, const struct cpu_record *cpu,
                             struct run_phase *phase, struct covered_span span, int64_t weight)
{
    struct run *run = loader->run;
    struct builder *builder = &loader->cpu;
    const uint32_t sample = builder_sample(
        loader, builder,
        &(struct sample_key){cpu->thread, cpu->stack, cpu->labels, phase ? phase->name : NULL,
                             "mode", cpu->in_kernel ? "kernel" : NULL});
    const uint32_t last = timeline_bucket(run, span.end);
    /* Most samples are shorter than a bucket, and stay in one piece. */
    const uint32_t first = span.end - span.start > run->timeline.bucket_length
                               ? timeline_bucket(run, span.start)
                               : last;
    const int64_t buckets = last - first + 1;

    builder->profile->samples.items[sample].values[SAMPLES_COLUMN] += cpu->samples != 0;
    builder->profile->samples.items[sample].values[TIME_COLUMN] += weight;
    for (uint32_t bucket = first; bucket <= last; bucket++)
        builder_add_to_timeline(
            loader, builder, RUN_CPU,
            (struct timeline_entry){sample, bucket,
                                    weight / buckets + (bucket == last ? weight % buckets : 0)});
    tell_observer(
        loader, cpu->thread,
        (struct run_span){RUN_CPU, builder->profile, sample, NULL, span.end - weight, span.end});
    if (phase)
        phase->cpu += weight;
    return sample;
}

/* Time that no sample saw is shared evenly among the phases of its stretch. */
static void spread_cpu(struct loader *loader, const struct record *record, int64_t weight)
{
    for (int64_t from = MAX(record->time - record->cpu.duration, loader->run->start), until;
         from < record->time; from = until) {
        struct run_phase *phase = phase_at(loader->run, from, &until);

        until = MIN(until, record->time);

        const int64_t share =
            (int64_t)((__int128_t)weight * (until - from) / (record->time - from));

        if (share)
            add_cpu_span(loader, &record->cpu, phase, (struct covered_span){from, until}, share);
        weight -= share;
    }
}

void time_add_cpu(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    const struct cpu_record *cpu = &record->cpu;

    if (!is_amount(cpu->weight) || !is_amount(loader->cpu.total + cpu->weight))
        return;

    const int64_t weight = (int64_t)((double)cpu->weight * loader->cpu_scale);
    const size_t owner = catalog_thread(loader, cpu->thread)->process;
    struct run_module *module = catalog_leaf_module(loader, cpu->stack);

    loader->cpu.total += cpu->weight;
    run->processes.items[owner].cpu += weight;
    if (cpu->duration > 0 && is_amount(cpu->duration) && record->time > run->start) {
        spread_cpu(loader, record, weight);
        return;
    }

    const uint32_t sample =
        add_cpu_span(loader, cpu, phase_at(run, record->time, &(int64_t){0}),
                     (struct covered_span){record->time - weight, record->time}, weight);

    if (module) {
        module->self_time += weight;
        if (run->processes.items[owner].pid == run->processes.items[0].pid)
            note_last_stack(run, sample, record->time);
    }
}

static enum thread_state state_of(const struct wall_record *wall)
{
    return (uint64_t)wall->state < STATE_LIMIT ? wall->state : STATE_OTHER;
}

void time_survey_wall(struct loader *loader, const struct record *record)
{
    const struct wall_record *wall = &record->wall;
    const int64_t total = wall->total ? wall->total : wall->duration;

    if (!is_amount(wall->duration) || !is_amount(total) || !is_amount(loader->wall_total + total))
        return;

    struct run_thread *thread = catalog_thread(loader, wall->thread);
    const int64_t start = MAX(record->time - wall->duration, 0);

    loader->wall_total += total;
    thread->wall[state_of(wall)] += total;
    thread->began = thread->ended ? MIN(thread->began, start) : start;
    thread->ended = MAX(thread->ended, record->time);
}

void time_add_wall(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    const struct wall_record *wall = &record->wall;
    struct builder *builder = &loader->wall;
    const enum thread_state state = state_of(wall);
    const enum descriptor_kind descriptor =
        (uint64_t)wall->descriptor < DESCRIPTOR_LIMIT ? wall->descriptor : DESCRIPTOR_OTHER;
    const int64_t total = wall->total ? wall->total : wall->duration;

    if (!is_amount(wall->duration) || !is_amount(total) || !is_amount(builder->total + total))
        return;
    builder->total += total;
    /* A span is cut where the phase or the timeline's bucket changes. */
    for (int64_t from = record->time - wall->duration, until; from < record->time; from = until) {
        const struct run_phase *phase = phase_at(run, from, &until);
        const uint32_t bucket = timeline_bucket(run, from);
        const uint32_t sample = builder_sample(
            loader, builder,
            &(struct sample_key){wall->thread, wall->stack, wall->labels,
                                 phase ? phase->name : NULL, "state", thread_state_name(state),
                                 descriptor_kind_name(descriptor)});

        if (sample == run->wall_origins.count) {
            const struct run_thread *thread = catalog_thread(loader, wall->thread);

            ARRAY_PUSH(
                run->wall_origins,
                (struct wall_origin){(uint32_t)(thread - run->threads.items), state, descriptor});
        }
        until = MIN(until, record->time);
        if (bucket < TIMELINE_BUCKETS - 1)
            until = MIN(until, run->start + (bucket + 1) * run->timeline.bucket_length);

        const int64_t share = (int64_t)((__int128_t)(until - from) * total / wall->duration);

        builder->profile->samples.items[sample].values[TIME_COLUMN] += share;
        builder_add_to_timeline(loader, builder, RUN_WALL,
                                (struct timeline_entry){sample, bucket, share});
        tell_observer(loader, wall->thread,
                      (struct run_span){RUN_WALL, builder->profile, sample, NULL, from, until});
    }
}

static const char *outermost_name(const struct profile *profile, uint32_t location)
{
    return profile_text(profile, location_function(profile, location));
}

static void judge_quality(struct run *run, const struct profile *profile)
{
    bool *is_named = xcalloc(profile->locations.count, sizeof *is_named);

    for (uint32_t i = 0; i < profile->locations.count; i++)
        is_named[i] = !is_unnamed(outermost_name(profile, i));
    ARRAY_EACH (sample, profile->samples) {
        const char *root = outermost_name(profile, sample->stack[sample->depth - 1]);
        const int64_t weight = sample->values[TIME_COLUMN];

        if (is_admission(root) && strcmp(root, FRAME_TRUNCATED) != 0)
            continue;
        run->quality.with_stack += weight;
        run->quality.complete += is_admission(root) ? 0 : weight;
        for (uint32_t i = 0; i < sample->depth - is_admission(root); i++) {
            run->quality.frames += (double)weight;
            run->quality.named_frames += is_named[sample->stack[i]] ? (double)weight : 0;
        }
    }
    free(is_named);
}

void time_end(struct loader *loader)
{
    struct run *run = loader->run;
    struct profile *cpu = run->profiles[RUN_CPU] = builder_end(&loader->cpu);
    struct profile *wall = run->profiles[RUN_WALL] = builder_end(&loader->wall);

    if (wall)
        ARRAY_EACH (sample, wall->samples)
            sample->values[SAMPLES_COLUMN] =
                (sample->values[TIME_COLUMN] + wall->period / 2) / wall->period;
    if (cpu || wall)
        judge_quality(run, cpu ? cpu : wall);
}
