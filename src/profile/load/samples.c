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

    if ((uint64_t)added->kind < SAMPLE_KIND_LIMIT)
        builder_add_counted(loader, &loader->sampled[added->kind],
                            (enum run_profile)(RUN_FIRST_SAMPLED + added->kind),
                            (struct sample_key){added->thread, added->stack, added->labels},
                            (struct counted){record->time, added->count, added->amount});
}

void samples_end(struct loader *loader)
{
    for (size_t i = 0; i < SAMPLE_KIND_LIMIT; i++)
        loader->run->profiles[RUN_FIRST_SAMPLED + i] = builder_end(&loader->sampled[i]);
}
