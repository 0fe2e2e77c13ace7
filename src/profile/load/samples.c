/* The profiles that are plain sums of sample records. */
#include "profile/load/loader.h"

void samples_begin(struct loader *loader)
{
    for (enum run_profile kind = RUN_FIRST_SAMPLED; kind < RUN_PROFILE_LIMIT; kind++)
        if (loader->run->facts.profiles & profile_kinds[kind].bit)
            builder_begin(loader, &loader->sampled[kind - RUN_FIRST_SAMPLED], kind, 1);
}

void samples_add(struct loader *loader, const struct record *record)
{
    const struct sample_record *added = &record->sample;

    if ((uint64_t)added->kind >= SAMPLE_KIND_LIMIT)
        return;

    struct builder *builder = &loader->sampled[added->kind];

    if (!builder->profile || !is_amount(added->amount) || !is_amount(added->count) ||
        !is_amount(builder->total + added->amount + added->count))
        return;

    const struct run_phase *phase = phase_at(loader->run, record->time, &(int64_t){0});
    const uint32_t sample =
        builder_sample(loader, builder,
                       &(struct sample_key){added->thread, added->stack, added->labels,
                                            phase ? phase->name : NULL});

    builder->total += added->amount + added->count;
    builder->profile->samples.items[sample].values[SAMPLES_COLUMN] += added->count;
    builder->profile->samples.items[sample].values[TIME_COLUMN] += added->amount;
    builder_add_to_timeline(
        loader, builder, (enum run_profile)(RUN_FIRST_SAMPLED + added->kind),
        (struct timeline_entry){sample, timeline_bucket(loader->run, record->time), added->amount});
}

void samples_end(struct loader *loader)
{
    for (size_t i = 0; i < SAMPLE_KIND_LIMIT; i++)
        loader->run->profiles[RUN_FIRST_SAMPLED + i] = builder_end(&loader->sampled[i]);
}
