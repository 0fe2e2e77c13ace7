/* Each process's resident memory at its largest, and that of all of them over time. */
#include "profile/load/loader.h"

static int64_t resident_size(const struct resident_record *record)
{
    return record->anonymous + record->files + record->shared;
}

static struct resident_state *state_of(struct loader *loader, struct resident_loader *resident,
                                       int64_t id)
{
    const struct run_process *process = catalog_process(loader, id);

    return ARRAY_AT(resident->processes, process - loader->run->processes.items);
}

static void set_size(struct loader *loader, struct resident_loader *resident,
                     struct resident_state *state, int64_t size, int64_t time)
{
    const int64_t total = MIN(MAX(resident->total.value + size - state->size, 0), LOADER_LIMIT);

    timeline_set_level(loader->run, loader->run->timeline.resident, &resident->total, total, time);
    state->size = size;
}

static void take_reading(struct loader *loader, struct resident_loader *resident,
                         const struct record *record)
{
    const struct resident_record *reading = &record->resident;
    struct resident_state *state = state_of(loader, resident, reading->process);
    struct run_process *process = catalog_process(loader, reading->process);
    const int64_t highest = MAX(process->resident.highest, reading->highest);

    if (!is_amount(reading->anonymous) || !is_amount(reading->files) ||
        !is_amount(reading->shared) || !is_amount(reading->heap) || !is_amount(reading->mapped) ||
        !is_amount(reading->highest))
        return;
    set_size(loader, resident, state, resident_size(reading), record->time);
    state->is_new_set = true;
    if (state->size >= resident_size(&process->resident)) {
        process->resident = *reading;
        state->at_largest.count = 0;
        if (reading->mapped)
            ARRAY_EACH (mapped, state->latest)
                ARRAY_PUSH(state->at_largest, *mapped);
    }
    process->resident.highest = highest;
}

void resident_replay(struct loader *loader, struct resident_loader *resident,
                     const struct record *record)
{
    if (record->type == RECORD_RESIDENT) {
        take_reading(loader, resident, record);
    } else if (record->type == RECORD_PROCESS_END) {
        set_size(loader, resident, state_of(loader, resident, record->process_end.process), 0,
                 record->time);
    } else if (record->type == RECORD_MAPPED && is_amount(record->mapped.size) &&
               is_amount(record->mapped.resident)) {
        struct resident_state *state = state_of(loader, resident, record->mapped.process);

        state->latest.count = state->is_new_set ? 0 : state->latest.count;
        state->is_new_set = false;
        ARRAY_PUSH(state->latest, record->mapped);
    }
}

ORDER(most_resident_first, struct run_mapping, COMPARE(b->resident, a->resident))

static void add_mapping(struct run_process *process, struct run_mapping mapping)
{
    ARRAY_EACH (known, process->mappings)
        if (known->culprit.function == mapping.culprit.function &&
            known->culprit.caller == mapping.culprit.caller) {
            add_amount(&known->size, mapping.size);
            add_amount(&known->resident, mapping.resident);
            return;
        }
    ARRAY_PUSH(process->mappings, mapping);
}

void resident_end(struct loader *loader, struct resident_loader *resident)
{
    struct run *run = loader->run;

    timeline_set_level(run, run->timeline.resident, &resident->total, resident->total.value,
                       run->duration);
    ARRAY_EACH (state, resident->processes) {
        struct run_process *process = &run->processes.items[state - resident->processes.items];

        ARRAY_EACH (mapped, state->at_largest)
            add_mapping(process, (struct run_mapping){culprit_of(loader, mapped->stack),
                                                      mapped->size, mapped->resident});
        ARRAY_SORT(process->mappings, most_resident_first);
        ARRAY_FREE(state->latest);
        ARRAY_FREE(state->at_largest);
    }
    ARRAY_FREE(resident->processes);
}
