/* The profiles of a run's perf events. */
#include "profile/load/loader.h"

void events_begin(struct loader *loader)
{
    for (enum event_kind event = 0; event < EVENT_LIMIT; event++) {
        struct builder *builder = &loader->events[event];

        if (!(loader->run->facts.profiles & PROFILE_FIRST_EVENT << event))
            continue;

        /* Pyroscope refuses a hyphen in the name of a sample type. */
        char *type = xstrdup(event_name(event)), *hyphen = strchr(type, '-');

        if (hyphen)
            *hyphen = '_';
        builder_begin(loader, builder);
        profile_add_type(builder->profile, "samples", "count");
        profile_add_type(builder->profile, type, "count");
        builder->profile->period_type = builder->profile->types[TIME_COLUMN];
        builder->profile->period = 1;
        free(type);
    }
}

void events_add(struct loader *loader, const struct record *record)
{
    const struct event_record *event = &record->event;

    if ((uint64_t)event->event >= EVENT_LIMIT)
        return;

    struct builder *builder = &loader->events[event->event];

    if (!builder->profile || !is_amount(event->count) || !is_amount(builder->total + event->count))
        return;

    const struct run_phase *phase = phase_at(loader->run, record->time, &(int64_t){0});
    const uint32_t sample =
        builder_sample(loader, builder,
                       &(struct sample_key){event->thread, event->stack, event->labels,
                                            phase ? phase->name : NULL});

    builder->total += event->count;
    builder->profile->samples.items[sample].values[SAMPLES_COLUMN] += event->samples != 0;
    builder->profile->samples.items[sample].values[TIME_COLUMN] += event->count;
    builder_add_to_timeline(
        loader, builder, (enum run_profile)(RUN_FIRST_EVENT + event->event),
        (struct timeline_entry){sample, timeline_bucket(loader->run, record->time), event->count});
}

void events_end(struct loader *loader)
{
    for (enum event_kind event = 0; event < EVENT_LIMIT; event++)
        loader->run->profiles[RUN_FIRST_EVENT + event] = builder_end(&loader->events[event]);
}
