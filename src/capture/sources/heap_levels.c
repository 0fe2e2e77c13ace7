#include "capture/sources/heap_levels.h"

#include "capture/accounts/heap.h"
#include "capture/sources/channel.h"

struct polled {
    struct process *process;
    struct heap_level level;
};

static void add_slot(struct heap_level *level, const volatile struct thread_slot *slot)
{
    level_add_slot(level, slot);

    /* Last, so that it is newer than the counts. */
    const uint64_t report = slot->report;

    if (report > level->report || (report == level->report && slot->below_high > level->fall))
        level_set_high(level, slot);
    level->report = MAX(level->report, report);
}

static void poll_memory(struct capture *capture, struct shared_header *header,
                        const struct process *only, int64_t time)
{
    ARRAY(struct polled) found = {0};
    struct map indexes = {0};

    for (size_t i = shared_slots_reached(header); i-- > 0;) {
        const struct thread_slot *slot = &shared_slots(header)[i];
        const uint32_t image = slot->image;
        struct process *process =
            !only || only->image == image ? map_get_pointer(&capture->tree->by_image, image) : NULL;

        if (!process)
            continue;
        if (!map_get(&indexes, image)) {
            ARRAY_PUSH(found, (struct polled){process});
            map_put(&indexes, image, found.count);
        }
        add_slot(&ARRAY_AT(found, map_get(&indexes, image) - 1)->level, slot);
    }
    ARRAY_EACH (polled, found)
        heap_take_polled_level(capture, polled->process, &polled->level, time);
    ARRAY_FREE(found);
    map_free(&indexes);
}

void heap_levels_poll(struct capture *capture, struct process *only, int64_t time)
{
    struct shared_header *header;

    if (!capture->channel || (only && !only->heap))
        return;
    for (size_t i = 0; (header = channel_header(capture->channel, i)); i++)
        poll_memory(capture, header, only, time);
}
