/* The search for lost memory, in a copy of a process with glibc's allocator. */
#include "memory.h"

#include "base/clock.h"
#include "capture/leaks/reach.h"

enum { SP, DESCRIPTOR, REGISTER, IS_ON_OWN_STACK }; /* the facts */
enum { TABLE = 8, MOST_REGIONS = 32, LARGEST_REGION = 1 << 20, MOST_SUSPECTS = 512 };

#define PAGE ((uint64_t)getpagesize())

/* What the kernel says of the process. It is the piece at TABLE. */
struct table {
    uint64_t break_start;
    struct mapping {
        uint64_t start, end, kind, is_guarded;
    } mappings[MOST_REGIONS];
};

/* Of a stack, only the top is of interest, and of the files only libc. */
static void print_process(void)
{
    struct snapshot snapshot = {0};
    static struct table table;
    size_t count = 0;

    is_reading_through = true;
    REQUIRE(snapshot_take(&snapshot, copied_pid, INT64_MAX, NULL));
    table.break_start = snapshot.break_start;
    ARRAY_EACH (region, snapshot.regions) {
        const uint64_t size = region->end - region->start;

        if (region->kind == REGION_FILE || size > LARGEST_REGION || count == MOST_REGIONS)
            continue;
        table.mappings[count++] =
            (struct mapping){region->start, region->end, region->kind, region->guarded_end != 0};
        print_pieces(region->start, region->bytes, size);
    }
    print_pieces(TABLE, (const uint8_t *)&table, sizeof table);
}

static void add_region(struct snapshot *snapshot, struct mapping mapping)
{
    const struct region region = {mapping.start, mapping.end, mapping.kind % (REGION_SHARED + 1),
                                  mapping.is_guarded ? mapping.end : 0,
                                  xmalloc(mapping.end - mapping.start)};
    bool is_touched[LARGEST_REGION / 4096 + 1] = {0};

    read_pieces(region.start, region.bytes, region.end - region.start);
    ARRAY_PUSH(snapshot->regions, region);
    ARRAY_EACH (piece, pieces)
        for (uint64_t at = piece->address & -PAGE;
             at >= region.start && at < MIN(region.end, piece->address + piece->size); at += PAGE)
            is_touched[(at - region.start) / PAGE] = true;
    for (uint64_t page = 0, first = 0; page < COUNT(is_touched); page++) {
        if (!is_touched[page] && first < page)
            ARRAY_PUSH(snapshot->touched,
                       (struct span){region.start + first * PAGE, region.start + page * PAGE});
        first = is_touched[page] ? first : page + 1;
    }
}

/* Whatever a program does, its mappings are whole pages, and in order. */
static struct snapshot make_snapshot(void)
{
    struct table table;
    struct snapshot snapshot = {0};
    uint64_t lowest = 16 * PAGE;

    read_pieces(TABLE, &table, sizeof table);
    snapshot.break_start = table.break_start;
    for (struct mapping *each = table.mappings; each < table.mappings + MOST_REGIONS; each++)
        if (each->start >= lowest && each->start < each->end && each->end >> 56 == 0 &&
            each->end - each->start <= LARGEST_REGION && (each->start | each->end) % PAGE == 0) {
            add_region(&snapshot, *each);
            lowest = each->end;
        }
    return snapshot;
}

static void search(struct snapshot *snapshot, struct chunks *chunks, const uint64_t *facts)
{
    struct thread_roots thread = {facts[SP], facts[DESCRIPTOR], facts[IS_ON_OWN_STACK]};
    uint64_t held = facts[REGISTER];
    suspect_list suspects = {0};
    /* A suspect brings a search at every byte, which would take most of the time. */
    const struct piece *last = &pieces.items[pieces.count - 1];
    const size_t size = (size_t)(last->bytes - pieces.items->bytes);
    const size_t most = hash_bytes(pieces.items->bytes, size) % 8 ? 0 : MOST_SUSPECTS;

    ARRAY_EACH (area, chunks->areas) {
        REQUIRE(area == chunks->areas.items || area->start >= area[-1].end);
        for (uint64_t at = area->first; at < area->end && suspects.count < most;
             at = MAX(chunk_content(chunk_holding(chunks, at)).end + 8, at + CHUNK_GRAIN))
            ARRAY_PUSH(suspects, (struct suspect){at});
    }
    keep_unreachable(&suspects, snapshot, chunks, &(struct roots){{&thread, 1}, {&held, 1}});
    ARRAY_EACH (suspect, suspects)
        REQUIRE(suspect->address != held);
    ARRAY_FREE(suspects);
}

static void examine(const uint64_t facts[FACT_COUNT])
{
    if (copied_pid) {
        print_process();
        return;
    }

    struct snapshot snapshot = make_snapshot();
    struct chunks chunks = {0};

    if (chunks_find(&chunks, &snapshot, NULL))
        search(&snapshot, &chunks, facts);
    chunks_free(&chunks);
    ARRAY_EACH (region, snapshot.regions) {
        free(region->bytes);
        region->bytes = NULL;
    }
    snapshot_free(&snapshot);
}
