#include "capture/accounts/resident.h"

#include "base/duty.h"
#include "capture/accounts/heap.h"
#include "capture/sources/counters.h"
#include "wire/preload.h"

#include <stdio.h>
#include <unistd.h>

enum {
    WINDOW_PAGES = 512,
    MOST_WINDOWS = 128, /* A larger mapping is estimated from this many evenly spread windows. */
    MOST_REGIONS = 1 << 16,
    MEASURING_DUTY = 200,
};

#define PAGE getpagesize()
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SHARED (UINT64_C(1) << 61)
#define PAGE_IS_EXCLUSIVE (UINT64_C(1) << 56)

struct region {
    uint64_t start, end;
    int64_t stack;
};

struct process_resident {
    ARRAY(struct region) regions; /* in order, and apart */
    int64_t mapped, measured_at_size, next_measurement;
    int64_t highest_before;  /* the recording began */
    int64_t clock_when_read; /* the process's, if it was asleep */
    bool has_new_regions;    /* since the last measurement */
    bool has_stand_in;
    struct resident_record last;
};

static struct process_resident *resident_of(struct process *process)
{
    if (!process->resident)
        process->resident = NEW(struct process_resident);
    return process->resident;
}

/* Makes the range belong to `stack`, or to nobody if that is 0. */
static void assign(struct process_resident *own, uint64_t start, uint64_t size, int64_t stack)
{
    const uint64_t end = (start + size + PAGE - 1) & ~(uint64_t)(PAGE - 1);
    const size_t first = FIRST_BEYOND(own->regions, start);
    size_t last = first, count = 0;
    struct region pieces[3];

    if (end <= start || (stack && own->regions.count >= MOST_REGIONS))
        return;
    ARRAY_RESERVE(own->regions, own->regions.count + COUNT(pieces));

    struct region *regions = own->regions.items;

    while (last < own->regions.count && regions[last].start < end)
        last++;
    if (last > first && regions[first].start < start)
        pieces[count++] = (struct region){regions[first].start, start, regions[first].stack};
    if (stack)
        pieces[count++] = (struct region){start, end, stack};
    if (last > first && regions[last - 1].end > end)
        pieces[count++] = (struct region){end, regions[last - 1].end, regions[last - 1].stack};
    memmove(&regions[first + count], &regions[last], (own->regions.count - last) * sizeof *regions);
    memcpy(&regions[first], pieces, count * sizeof *regions);
    own->regions.count += count - (last - first);
    own->has_new_regions |= stack || last > first;
}

void resident_map(struct process *process, uint64_t address, uint64_t size, uint64_t moved_from,
                  uint64_t moved_size, int64_t stack)
{
    struct process_resident *own = resident_of(process);

    if (moved_from) {
        const size_t index = FIRST_BEYOND(own->regions, moved_from);
        const bool is_known =
            index < own->regions.count && own->regions.items[index].start <= moved_from;

        stack = is_known ? own->regions.items[index].stack : 0;
        assign(own, moved_from, moved_size, 0);
    }
    assign(own, address, size, stack);
}

void resident_unmap(struct process *process, uint64_t address, uint64_t size)
{
    if (process->resident)
        assign(process->resident, address, size, 0);
}

void resident_forget(struct capture *capture, struct process *process, int64_t time)
{
    (void)capture, (void)time;
    if (process->resident)
        ARRAY_FREE(process->resident->regions);
    free(process->resident);
    process->resident = NULL;
}

static int64_t resident_bytes(int page_map, const struct region *region)
{
    const uint64_t pages = (region->end - region->start) / PAGE;
    const uint64_t step = MAX(WINDOW_PAGES, pages / MOST_WINDOWS);
    uint64_t entries[WINDOW_PAGES], looked_at = 0, present = 0;

    for (uint64_t page = 0; page < pages; page += step) {
        const ssize_t got =
            pread(page_map, entries, MIN(WINDOW_PAGES, pages - page) * sizeof *entries,
                  (off_t)((region->start / PAGE + page) * sizeof *entries));

        /* A page that was only read is the shared zero page, which takes no memory. */
        for (ssize_t i = 0; i < got / (ssize_t)sizeof *entries; i++, looked_at++)
            present += (entries[i] & PAGE_IS_PRESENT) &&
                       (entries[i] & (PAGE_IS_EXCLUSIVE | PAGE_IS_SHARED));
    }
    return looked_at ? (int64_t)((double)present / (double)looked_at * (double)pages) * PAGE : 0;
}

static void measure_mappings(struct capture *capture, struct process *process, pid_t tid,
                             int64_t now)
{
    struct process_resident *own = process->resident;
    const int page_map = proc_open("/proc/%d/task/%d/pagemap", process->pid, tid);
    ARRAY(struct mapped_record) by_stack = {0};
    struct map indexes = {0};

    own->mapped = 0;
    for (size_t i = 0; page_map >= 0 && i < own->regions.count; i++) {
        const struct region *region = &own->regions.items[i];
        const int64_t resident = resident_bytes(page_map, region);

        if (!map_get(&indexes, (uint64_t)region->stack)) {
            ARRAY_PUSH(by_stack, (struct mapped_record){process->record.id, region->stack});
            map_put(&indexes, (uint64_t)region->stack, by_stack.count);
        }

        struct mapped_record *sum =
            ARRAY_AT(by_stack, map_get(&indexes, (uint64_t)region->stack) - 1);

        sum->size += (int64_t)(region->end - region->start);
        sum->resident += resident;
        own->mapped += resident;
    }
    ARRAY_EACH (sum, by_stack)
        capture_add(capture, (struct record){RECORD_MAPPED, now, .mapped = *sum});
    if (page_map >= 0)
        close(page_map);
    ARRAY_FREE(by_stack);
    map_free(&indexes);
}

/* A dynamic program may yet say hello. */
static bool is_heap_out_of_sight(const struct capture *capture, const struct process *process)
{
    char program[32];

    snprintf(program, sizeof program, "/proc/%d/exe", process->pid);
    return !process->record.heap_visible &&
           !runtime_with_own_heap((uint64_t)process->record.runtimes) &&
           (process->image || !capture->channel || capture->mode == STARTED_BY_ATTACH ||
            preload_fit(program) == PRELOAD_STATIC) &&
           !file_has_own_heap(program);
}

void resident_record(struct capture *capture, struct process *process, int64_t now)
{
    struct process_resident *own = resident_of(process);
    char status[STATUS_SIZE];

    if (process->has_ended || !process->threads.count ||
        (own->clock_when_read > 0 && own->clock_when_read == process->rest.clock) ||
        !thread_file_read(process->threads.items[0], THREAD_STATUS, status, sizeof status) ||
        proc_field(status, "VmHWM") < 0)
        return;
    if (!own->has_stand_in && is_heap_out_of_sight(capture, process)) {
        own->has_stand_in = true;
        counters_stand_in_for_heap(capture, process, false);
    }

    struct resident_record record = {
        .process = process->record.id,
        .anonymous = MAX(proc_field(status, "RssAnon"), 0) * 1024,
        .files = MAX(proc_field(status, "RssFile"), 0) * 1024,
        .shared = MAX(proc_field(status, "RssShmem"), 0) * 1024,
        .heap = heap_live_bytes_of(process),
        .highest = proc_field(status, "VmHWM") * 1024,
    };

    if (!own->highest_before && capture->mode != STARTED_BY_RUN && !process->record.began)
        own->highest_before = record.highest;
    if (record.highest <= own->highest_before)
        record.highest = record.anonymous + record.files + record.shared;

    const int64_t size = record.anonymous + record.shared;
    const bool is_stale =
        (own->regions.count || own->mapped) &&
        (own->has_new_regions || llabs(size - own->measured_at_size) > own->measured_at_size / 50);
    const bool is_measuring = is_stale && now >= own->next_measurement;

    /* The parts of a reading must be of one moment, so this one gives only its highest size. */
    if (is_stale && !is_measuring) {
        const int64_t highest = record.highest;

        record = own->last;
        record.highest = highest;
    }
    if (is_measuring) {
        const int64_t began = duty_begin();

        measure_mappings(capture, process, process->threads.items[0]->tid, now);
        own->measured_at_size = size;
        own->has_new_regions = false;
        own->next_measurement = duty_due(now, began, MEASURING_DUTY);
    }
    record.mapped = MIN(own->mapped, record.anonymous + record.shared);
    if (is_measuring || memcmp(&record, &own->last, sizeof record) != 0)
        capture_add(capture, (struct record){RECORD_RESIDENT, now, .resident = record});
    own->last = record;
    own->clock_when_read = is_stale && !is_measuring ? 0 : process->rest.clock;
}

void resident_restate(struct capture *capture, struct process *process, int64_t now)
{
    if (!process->resident || !process->resident->last.process)
        return;
    process->resident->last = (struct resident_record){0};
    process->resident->clock_when_read = 0;
    process->resident->measured_at_size = process->resident->next_measurement = 0;
    resident_record(capture, process, now);
}
