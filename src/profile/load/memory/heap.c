/* Replays the heap records into the profiles at the end, at the peak and at each phase's end, and
 * finds the code that holds, churns or steadily gathers memory. */
#include "profile/load/loader.h"

#include "profile/load/memory/growth.h"
#include "profile/load/memory/shares.h"

#include <math.h>

struct site {
    const struct site_record *where;
    size_t process, finding;
    int64_t live_objects, objects;
    struct estimate live, allocated;
    int64_t block_size;
    bool is_as_sampled; /* Its live figures are those of samples that were allocated at it. */
};

/* A process has one for malloc's heap, and then one for a runtime's own. */
struct process_totals {
    bool has_allocated, has_live;
};

struct heap_loader {
    ARRAY(struct site) sites;
    struct map site_indexes, stack_findings; /* to index + 1 */
    struct intern_table finding_keys;
    struct growths growths;
    struct builder timeline; /* by site, until the samples are known */
    size_t totals_seen, totals_replayed, peak_total;
    int64_t peak_rank, open_ordinal;
    struct timeline_level level;
};

static struct heap_loader *heap_of(struct loader *loader)
{
    if (!loader->heap)
        loader->heap = NEW(struct heap_loader);
    return loader->heap;
}

void heap_survey(struct loader *loader, const struct record *record)
{
    struct heap_loader *heap = heap_of(loader);
    const struct heap_total_record *total = &record->heap_total;
    const int64_t rank = total->rank ? total->rank : total->bytes;

    heap->totals_seen++;
    if (is_amount(total->bytes) && rank > heap->peak_rank) {
        heap->peak_rank = rank;
        heap->peak_total = heap->totals_seen;
        loader->run->heap.peak_time = record->time;
    }
}

static size_t find_finding(struct loader *loader, int64_t stack)
{
    struct heap_loader *heap = loader->heap;
    struct run *run = loader->run;

    if (!map_get(&heap->stack_findings, (uint64_t)stack)) {
        const struct culprit culprit = culprit_of(loader, stack);
        char *key = xasprintf("%s\n%s\n%u", culprit.function, culprit.caller, culprit.line);
        const uint32_t index = intern_text(&heap->finding_keys, key);

        if (index == run->heap.findings.count)
            ARRAY_PUSH(run->heap.findings, (struct heap_finding){culprit});
        map_put(&heap->stack_findings, (uint64_t)stack, index + 1);
        free(key);
    }
    return map_get(&heap->stack_findings, (uint64_t)stack) - 1;
}

static struct site *find_site(struct loader *loader, int64_t id)
{
    static const struct site_record unknown;
    struct heap_loader *heap = loader->heap;

    if (!map_get(&heap->site_indexes, (uint64_t)id)) {
        const struct site_record *defined = catalog_find(loader, RECORD_SITE, id);
        const struct site_record *where = defined ? defined : &unknown;
        const struct site site = {where, catalog_thread(loader, where->thread)->process,
                                  find_finding(loader, where->stack)};

        loader->run->processes.items[site.process].own_heap_visible |=
            where->fate != FATE_OF_MALLOC;
        ARRAY_PUSH(heap->sites, site);
        map_put(&heap->site_indexes, (uint64_t)id, heap->sites.count);
    }
    return &heap->sites.items[map_get(&heap->site_indexes, (uint64_t)id) - 1];
}

static bool is_total(const struct site *site)
{
    return site->where->size_class == SIZE_CLASS_OF_TOTALS;
}

static size_t heap_index(const struct site *site)
{
    return 2 * site->process + (site->where->fate != FATE_OF_MALLOC);
}

static void add_by_fate(int64_t bytes[FATE_UNKNOWN], const struct site *site)
{
    if ((uint64_t)site->where->fate < FATE_UNKNOWN)
        add_amount(&bytes[site->where->fate], site->live.bytes);
}

static void add_estimate(struct estimate *sum, struct estimate part)
{
    add_amount(&sum->bytes, part.bytes);
    sum->variance += part.variance;
}

static struct estimate estimate_of(int64_t bytes, int64_t error)
{
    return (struct estimate){bytes, (double)error * (double)error};
}

static void change_site(struct loader *loader, const struct record *record)
{
    const struct heap_record *change = &record->heap;
    struct run *run = loader->run;

    if (!is_amount(change->live_objects) || !is_amount(change->live_bytes) ||
        !is_amount(change->objects) || !is_amount(change->bytes) ||
        !is_amount(change->brief_objects) || !is_amount(change->samples))
        return;

    struct site *site = find_site(loader, change->site);
    struct heap_finding *finding = &run->heap.findings.items[site->finding];
    const struct estimate added = estimate_of(change->bytes, change->error);

    /* The state with which a range opens did not come about within it. */
    const bool is_inherited = run->start && record->time <= run->start;

    if (!is_inherited && !is_total(site))
        growths_note(&loader->heap->growths, run, site->process, site->finding, site->where,
                     change->live_bytes - site->live.bytes, record->time);
    site->live = estimate_of(change->live_bytes, change->live_error);
    site->live_objects = change->live_objects;
    add_estimate(&site->allocated, added);
    add_amount(&site->objects, change->objects);
    add_amount(&finding->objects, is_total(site) ? 0 : change->objects);
    add_amount(&finding->brief_objects, change->brief_objects);
    add_amount(&run->heap.samples, change->samples);
    builder_add_to_timeline(loader, &loader->heap->timeline, RUN_HEAP,
                            (struct timeline_entry){(uint32_t)(site - loader->heap->sites.items),
                                                    timeline_bucket(run, record->time),
                                                    is_inherited ? 0 : change->bytes});
}

static const struct run_phase *phase_of(const struct loader *loader, int64_t ordinal)
{
    const uint64_t found = map_get(&loader->phase_by_ordinal, (uint64_t)ordinal);

    return found ? &loader->run->phases.items[found - 1] : NULL;
}

/* Its marker may lie before the range, while others of that name lie within. */
static const struct run_phase *phase_of_site(const struct loader *loader, const struct site *site)
{
    const char *name = site->where->phase_name;
    uint32_t index;

    return name && intern_find(&loader->phase_names, name, strlen(name), &index)
               ? &loader->known_phase_names.items[index]
               : phase_of(loader, site->where->phase);
}

static void begin_profile(struct loader *loader, struct builder *builder)
{
    const int64_t rate = loader->run->facts.heap_rate;

    builder_begin(loader, builder, RUN_HEAP, rate ? rate : 512 << 10);
    builder->profile->period_type.type = profile_string(builder->profile, "space");
}

static int64_t mean_size(const struct site *site)
{
    /* At the peak, the record of what was allocated can lag behind that of what is live. */
    const int64_t objects = MAX(site->objects, site->live_objects),
                  bytes = MAX(site->allocated.bytes, site->live.bytes);

    return objects && !is_total(site)
               ? (int64_t)MIN((double)bytes * OBJECT_SCALE / (double)objects + 0.5,
                              (double)LOADER_LIMIT)
               : 0;
}

/* Those who ask again and again for the counts so far need each site's to grow. */
static bool is_running_count(const struct run *run)
{
    return run->range.is_cumulative && run->range.to != RANGE_OPEN_END;
}

/* By heap_index; the caller frees them. */
static struct process_totals *find_totals(const struct loader *loader)
{
    struct process_totals *totals = xcalloc(2 * loader->run->processes.count, sizeof *totals);

    ARRAY_EACH (site, loader->heap->sites) {
        totals[heap_index(site)].has_allocated |= is_total(site) && !is_running_count(loader->run);
        totals[heap_index(site)].has_live |= is_total(site) && site->live_objects;
    }
    return totals;
}

/* What a site still holds is known better from the live total than from its own samples, which
 * leaves only the part that it freed in doubt. Returns the variance that this sets aside. */
static double settle_live_part(struct heap_share *allocated, const struct site *site,
                               const struct heap_share *live)
{
    const int64_t freed = site->allocated.bytes - site->live.bytes;

    if (!allocated->group || !live->is_shared || is_total(site) || freed < 0 ||
        site->where->fate != FATE_OF_MALLOC)
        return 0;
    allocated->objects = MAX(site->objects - site->live_objects, 0) + live->objects;
    allocated->amount =
        (struct estimate){freed + live->amount.bytes,
                          (freed ? fmax(site->allocated.variance - site->live.variance, 0) : 0) +
                              live->total_variance};
    return live->amount.variance;
}

/* A copy of the sites in which the measured totals are shared out. The processes of one program
 * share together, since a short one may have no sample. The caller frees it. */
static struct site *share_out(const struct loader *loader, bool has_only_living)
{
    const size_t count = loader->heap->sites.count;
    struct process_totals *totals = find_totals(loader);
    struct site *sites = xcalloc(count, sizeof *sites);
    struct heap_share *live = xcalloc(2 * count, sizeof *live), *allocated = live + count;
    double *set_aside = xcalloc(count, sizeof *set_aside);

    for (size_t i = 0; i < count; i++) {
        const struct site *site = &loader->heap->sites.items[i];
        const struct run_process *process = &loader->run->processes.items[site->process];
        const struct process_totals own = totals[heap_index(site)];
        const uint64_t program = hash_mix(hash_text(process->name) + heap_index(site) % 2) | 1;
        const uint64_t phase = hash_mix(program + (uint64_t)site->where->phase) | 1;

        if (!has_only_living || !process->has_ended)
            live[i] = (struct heap_share){own.has_live * program, is_total(site),
                                          site->live_objects, site->live};
        if (own.has_allocated || !is_total(site))
            allocated[i] = (struct heap_share){own.has_allocated * phase, is_total(site),
                                               site->objects, site->allocated};
    }
    heap_share_out(live, count);
    /* Neither a phase's nor a range's part of the live heap has a total. */
    for (size_t i = 0; !loader->run->phases.count && !loader->run->start && i < count; i++)
        set_aside[i] = settle_live_part(&allocated[i], &loader->heap->sites.items[i], &live[i]);
    heap_share_out(allocated, count);
    for (size_t i = 0; i < count; i++) {
        const struct site *site = &loader->heap->sites.items[i];

        allocated[i].amount.variance += set_aside[i];
        sites[i] = (struct site){site->where,
                                 site->process,
                                 site->finding,
                                 live[i].objects,
                                 allocated[i].objects,
                                 live[i].amount,
                                 allocated[i].amount,
                                 mean_size(site),
                                 !is_total(site) && site->where->fate != FATE_SURVIVED &&
                                     (site->live.variance == 0 || !live[i].group)};
    }
    free(set_aside);
    free(live);
    free(totals);
    return sites;
}

/* Whether it is one of the sites whose sum is the best figure for its process. */
static bool makes_up_total(const struct site *site, bool is_measured)
{
    return is_total(site) == is_measured;
}

static uint32_t add_site(struct loader *loader, struct builder *builder, const struct site *site,
                         bool with_allocated, bool with_live)
{
    const struct run_phase *phase = phase_of_site(loader, site);
    const int64_t objects = MAX(site->objects, site->live_objects),
                  bytes = MAX(site->allocated.bytes, site->live.bytes);
    /* In a range, much may be live that was not allocated. */
    const bool is_all = loader->run->range.is_cumulative && site->is_as_sampled;
    const int64_t values[HEAP_COLUMNS] = {
        with_allocated * whole_objects(is_all ? objects : site->objects),
        with_allocated * (is_all ? bytes : site->allocated.bytes),
        with_live * whole_objects(site->live_objects), with_live * site->live.bytes};
    const uint32_t sample = builder_sample(
        loader, builder,
        &(struct sample_key){site->where->thread, site->where->stack, site->where->labels,
                             phase ? phase->name : site->where->phase_name,
                             .block_size = site->block_size ? site->block_size : -1});

    if (!is_amount(builder->total + MAX(objects, bytes)))
        return sample;
    builder->total += MAX(objects, bytes);
    for (size_t column = 0; column < HEAP_COLUMNS; column++)
        builder->profile->samples.items[sample].values[column] += values[column];
    return sample;
}

/* What the live processes hold now. With a group, the allocation columns are that group's alone;
 * without one, it is the peak. */
static struct profile *snapshot(struct loader *loader, const struct phase_group *group)
{
    struct run *run = loader->run;
    struct site *sites = share_out(loader, true);
    struct builder builder;

    begin_profile(loader, &builder);
    for (const struct site *site = sites; site < sites + loader->heap->sites.count; site++) {
        const struct run_phase *phase = phase_of_site(loader, site);
        const bool is_live = site->live_objects || site->live.bytes;
        const bool is_counted = group ? phase && &run->phase_groups.items[phase->group] == group &&
                                            (site->allocated.bytes || !is_total(site))
                                      : is_live;

        if (!is_live && !is_counted)
            continue;

        const uint32_t sample = add_site(loader, &builder, site, is_counted, is_live);

        if (group)
            continue;
        *ARRAY_AT(run->variances[RUN_PEAK][INUSE_SPACE], sample) += site->live.variance;
        add_estimate(&run->heap.findings.items[site->finding].at_peak, site->live);
        add_amount(&run->heap.peak.bytes, site->live.bytes);
        add_by_fate(run->heap.at_peak, site);
    }
    free(sites);
    return builder_end(&builder);
}

static void take_peak(struct loader *loader)
{
    struct run *run = loader->run;
    struct process_totals *totals = find_totals(loader);

    run->profiles[RUN_PEAK] = snapshot(loader, NULL);
    ARRAY_EACH (site, loader->heap->sites)
        if (!run->processes.items[site->process].has_ended &&
            makes_up_total(site, totals[heap_index(site)].has_live))
            run->heap.peak.variance += site->live.variance;
    free(totals);
}

static void end_phase(struct loader *loader)
{
    const int64_t ordinal = loader->heap->open_ordinal;
    const struct run_phase *phase = phase_of(loader, ordinal);
    struct phase_group *group = phase ? &loader->run->phase_groups.items[phase->group] : NULL;

    if (group && group->has_files && !group->heap &&
        loader->group_last_ordinals.items[phase->group] == ordinal)
        group->heap = snapshot(loader, group);
}

void heap_replay(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    struct heap_loader *heap = heap_of(loader);

    if (record->type == RECORD_PROCESS_END)
        catalog_process(loader, record->process_end.process)->has_ended = true;
    if (!(run->facts.profiles & PROFILE_HEAP))
        return;
    if (record->type == RECORD_HEAP) {
        change_site(loader, record);
    } else if (record->type == RECORD_HEAP_TOTAL) {
        if (is_amount(record->heap_total.bytes))
            timeline_set_level(run, run->timeline.heap, &heap->level, record->heap_total.bytes,
                               record->time);
        if (++heap->totals_replayed == heap->peak_total)
            take_peak(loader);
    } else if (record->type == RECORD_PHASE && record->phase.ordinal > heap->open_ordinal) {
        end_phase(loader);
        heap->open_ordinal = record->phase.ordinal;
    }
}

static void add_up_end(struct loader *loader)
{
    struct run *run = loader->run;
    struct process_totals *totals = find_totals(loader);

    ARRAY_EACH (site, loader->heap->sites) {
        struct run_process *process = &run->processes.items[site->process];

        if (makes_up_total(site, totals[heap_index(site)].has_live) &&
            !(run->range.has_only_living && process->has_ended))
            add_estimate(&process->heap_at_end, site->live);
        if (makes_up_total(site, totals[heap_index(site)].has_allocated)) {
            add_estimate(&run->heap.allocated, site->allocated);
            add_amount(&run->heap.objects, site->objects);
        }
    }
    free(totals);
}

/* Each site's entries go to its sample, and add up to its share. */
static void finish_timeline(struct loader *loader, struct site *shared, const uint32_t *samples)
{
    struct timeline *timeline = &loader->run->timeline;
    size_t kept = 0;

    ARRAY_EACH (entry, timeline->entries[RUN_HEAP]) {
        int64_t *left = &loader->heap->sites.items[entry->sample].allocated.bytes;
        int64_t *to_give = &shared[entry->sample].allocated.bytes;
        const int64_t value =
            *left > 0 ? (int64_t)((__int128_t)*to_give * MIN(entry->value, *left) / *left) : 0;

        *left -= MIN(entry->value, *left);
        *to_give -= value;
        if (value)
            timeline->entries[RUN_HEAP].items[kept++] =
                (struct timeline_entry){samples[entry->sample], entry->bucket, value};
    }
    timeline->entries[RUN_HEAP].count = kept;
}

static void add_to_finding(struct heap_finding *finding, const struct site *site)
{
    add_estimate(&finding->at_end, site->live);
    add_estimate(&finding->allocated, site->allocated);
    if (site->where->fate == FATE_SURVIVED || site->where->fate == FATE_PENDING)
        add_estimate(site->where->fate == FATE_SURVIVED ? &finding->survived : &finding->pending,
                     site->live);
}

static void take_end(struct loader *loader)
{
    struct heap_loader *heap = loader->heap;
    struct run *run = loader->run;
    uint32_t *samples = xcalloc(heap->sites.count, sizeof *samples);
    struct site *sites = share_out(loader, run->range.has_only_living);
    struct builder builder;

    begin_profile(loader, &builder);
    for (const struct site *site = sites; site < sites + heap->sites.count; site++) {
        if (is_total(site) && !site->live.bytes && !site->allocated.bytes)
            continue;

        const uint32_t sample = add_site(loader, &builder, site, true, true);

        samples[site - sites] = sample;
        *ARRAY_AT(run->variances[RUN_HEAP][ALLOC_SPACE], sample) += site->allocated.variance;
        *ARRAY_AT(run->variances[RUN_HEAP][INUSE_SPACE], sample) += site->live.variance;
        add_to_finding(&run->heap.findings.items[site->finding], site);
        add_by_fate(run->heap.at_end, site);
    }
    run->profiles[RUN_HEAP] = builder_end(&builder);
    add_up_end(loader);
    finish_timeline(loader, sites, samples);
    free(sites);
    free(samples);
    ARRAY_EACH (finding, run->heap.findings) {
        finding->objects = whole_objects(finding->objects);
        finding->brief_objects = whole_objects(finding->brief_objects);
    }
    run->heap.objects = whole_objects(run->heap.objects);
}

void heap_end(struct loader *loader)
{
    struct heap_loader *heap = heap_of(loader);
    struct run *run = loader->run;

    if (run->facts.profiles & PROFILE_HEAP) {
        end_phase(loader);
        if (!run->profiles[RUN_PEAK])
            take_peak(loader);
        timeline_set_level(run, run->timeline.heap, &heap->level, heap->level.value, run->duration);
        take_end(loader);
    }
    builder_end(&heap->timeline);
    ARRAY_FREE(heap->sites);
    growths_end(&heap->growths, run);
    map_free(&heap->site_indexes);
    map_free(&heap->stack_findings);
    intern_free(&heap->finding_keys);
    free(heap);
}
