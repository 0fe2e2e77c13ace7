#include "capture/leaks/chunks.h"

#include <unistd.h>

/* A chunk is two words, the second its size with these flags, and then the block. */
enum { WORD = 8, HEADER = 16, SMALLEST_CHUNK = 32, PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAGS = 7 };
/* An arena's state has its fast lists, its top chunk, one more word, and then its bins. */
enum { FAST_LISTS = 10, BIN_WORDS = 254, MOST_BEFORE_TOP = 96, MOST_AFTER_BINS = 128 };
/* A thread's cache is a block of counts, of one or two bytes, and then as many lists. */
enum {
    CACHE_LISTS = 64,
    SMALLER_CACHE = HEADER + CACHE_LISTS * (WORD + 1),
    LARGER_CACHE = SMALLER_CACHE + CACHE_LISTS
};
/* The other arenas are made of heaps, each beginning with its arena, its predecessor, its size and
 * how much of it is writable. */
enum { HEAP_ALIGNMENT = 64 << 20, SMALLEST_HEAP_HEADER = 32, LARGEST_HEAP_HEADER = 64 };

#define PAGE ((uint64_t)getpagesize())

struct finder {
    struct chunks *chunks;
    struct snapshot *snapshot;
    ARRAY(uint64_t) tops;   /* where each arena keeps its top chunk */
    ARRAY(uint64_t) caches; /* blocks of the size of a thread's cache */
};

static uint64_t size_of(const struct region *region, uint64_t chunk)
{
    return region_word(region, chunk + WORD) & ~(uint64_t)FLAGS;
}

struct chunk chunk_holding(const struct chunks *chunks, uint64_t address)
{
    const size_t index = FIRST_BEYOND(chunks->areas, address);
    struct area *area = index < chunks->areas.count ? &chunks->areas.items[index] : NULL;

    if (!area || address < (area->is_one_block ? area->start : area->first))
        return (struct chunk){0};
    if (area->is_one_block)
        return (struct chunk){area};

    const uint64_t grain = (address - area->first) / CHUNK_GRAIN;
    const struct grains *grains = &area->grains[grain / 64];
    const uint64_t so_far = grains->starts << (63 - grain % 64);

    return (struct chunk){area,
                          so_far ? grain - (uint64_t)__builtin_clzll(so_far) : grains->earlier};
}

struct span chunk_content(struct chunk chunk)
{
    const struct area *area = chunk.area;
    const uint64_t block = area->first + chunk.grain * CHUNK_GRAIN;
    const uint64_t size = MAX(size_of(area->region, block - HEADER), WORD);

    return (struct span){block,
                         area->is_one_block ? area->end : MIN(block + size - WORD, area->end)};
}

/* The last bin is always empty, and so points at itself. */
static bool is_place_of_top(const struct region *region, uint64_t place)
{
    const uint64_t last_bin = place + (uint64_t)WORD * BIN_WORDS;

    return region_word(region, last_bin) == last_bin - HEADER &&
           region_word(region, last_bin + WORD) == last_bin - HEADER;
}

/* The bins before the last are mostly empty too, so the highest place is the one. */
static uint64_t find_top(const struct region *region, struct span within)
{
    for (uint64_t place = within.end; place > within.start; place -= WORD)
        if (is_place_of_top(region, place))
            return place;
    return 0;
}

/* Returns the end of the last chunk, or 0 if they make no sense. That is the top one, or else
 * comes before the fence that ends an earlier stretch. With `area`, it enters them there. */
static uint64_t walk(struct finder *finder, const struct region *region, struct span span,
                     uint64_t top, struct area *area)
{
    for (uint64_t chunk = span.start; chunk + HEADER <= span.end;) {
        const uint64_t size = size_of(region, chunk), next = chunk + size;
        const bool is_fence = size == HEADER ? size_of(region, next) <= HEADER && chunk > span.start
                                             : size == 0 && chunk + HEADER == span.end;
        const bool is_used = chunk != top && (region_word(region, next + WORD) & PREVIOUS_IN_USE);

        if (is_fence)
            return chunk + HEADER;
        if (size < SMALLEST_CHUNK || size % CHUNK_GRAIN || size > span.end - chunk ||
            (region_word(region, chunk + WORD) & IS_MAPPED) ||
            (!is_used && chunk != top && region_word(region, next) != size))
            return 0;
        if (area) {
            const struct chunk found = {area, (chunk - span.start) / CHUNK_GRAIN};

            chunk_grains(found)->starts |= chunk_bit(found);
            chunk_grains(found)->in_use |= is_used ? chunk_bit(found) : 0;
            finder->chunks->count += is_used;
            if (is_used && (size == SMALLER_CACHE || size == LARGER_CACHE))
                ARRAY_PUSH(finder->caches, chunk + HEADER);
        }
        if (chunk == top)
            return next;
        chunk = next;
    }
    return 0;
}

/* Returns its end, or 0. What lies between `start` and the first chunk is the allocator's own. */
static uint64_t add_run(struct finder *finder, const struct region *region, uint64_t start,
                        struct span span, uint64_t top)
{
    const uint64_t end = walk(finder, region, span, top, NULL);
    const size_t count = end ? (end - span.start) / CHUNK_GRAIN / 64 + 1 : 0;

    if (!end)
        return 0;

    struct area area = {start, end, span.start + HEADER, region,
                        xcalloc(count, sizeof *area.grains)};

    walk(finder, region, span, top, &area);
    for (size_t i = 1; i < count; i++) {
        const struct grains *before = &area.grains[i - 1];

        area.grains[i].earlier = before->starts
                                     ? i * 64 - 1 - (uint64_t)__builtin_clzll(before->starts)
                                     : before->earlier;
    }
    ARRAY_PUSH(finder->chunks->areas, area);
    return end;
}

static uint64_t add_mapped(struct finder *finder, const struct region *region, uint64_t start)
{
    const uint64_t size = region_word(region, start + WORD) - IS_MAPPED;

    if (region_word(region, start) || !size || size % PAGE || size > region->end - start)
        return 0;

    struct area area = {start, start + size, start + HEADER, region, NEW(struct grains), true};

    area.grains->starts = area.grains->in_use = 1;
    finder->chunks->count++;
    ARRAY_PUSH(finder->chunks->areas, area);
    return area.end;
}

/* The place of its arena's top chunk, if a heap begins here. */
static uint64_t top_of_heap(const struct finder *finder, const struct region *region, uint64_t heap)
{
    const uint64_t arena = region_word(region, heap), size = region_word(region, heap + HEADER);
    const struct region *home = snapshot_region(finder->snapshot, arena);

    if (heap % HEAP_ALIGNMENT || !home || arena % HEAP_ALIGNMENT < SMALLEST_HEAP_HEADER ||
        arena % HEAP_ALIGNMENT > LARGEST_HEAP_HEADER || size > HEAP_ALIGNMENT || size % PAGE ||
        size > region->end - heap)
        return 0;
    return find_top(home, (struct span){arena, arena + MOST_BEFORE_TOP});
}

/* The size of what comes before the first chunk depends on the version. */
static uint64_t add_heap(struct finder *finder, const struct region *region, uint64_t heap,
                         uint64_t place)
{
    const bool is_first = place - heap < HEAP_ALIGNMENT;
    const uint64_t size = region_word(region, heap + HEADER);
    const uint64_t earliest = is_first ? (place + (uint64_t)WORD * (BIN_WORDS + 2)) & -CHUNK_GRAIN
                                       : heap + region_word(region, heap) % HEAP_ALIGNMENT;
    const uint64_t latest = is_first ? earliest + MOST_AFTER_BINS : earliest;
    const uint64_t top = snapshot_word(finder->snapshot, place);

    if (is_first)
        ARRAY_PUSH(finder->tops, place);
    for (uint64_t first = earliest; first <= latest; first += CHUNK_GRAIN)
        if (walk(finder, region, (struct span){first, heap + size}, top, NULL) + HEADER >=
            heap + size)
            return add_run(finder, region, heap, (struct span){first, heap + size}, top);
    return 0;
}

/* Returns the end of the area that begins in this page, `page` if none does, or 0 for damage. */
static uint64_t add_area_at(struct finder *finder, const struct region *region, uint64_t page)
{
    const uint64_t first = (finder->snapshot->break_start + FLAGS + WORD) & -CHUNK_GRAIN;
    const uint64_t main_top = snapshot_word(finder->snapshot, finder->tops.items[0]);
    const uint64_t place = top_of_heap(finder, region, page);

    if (first - page < PAGE && main_top - first < region->end - first)
        return add_run(finder, region, first, (struct span){first, region->end}, main_top);
    if (place)
        return add_heap(finder, region, page, place);
    return MAX(add_mapped(finder, region, page), page);
}

static bool is_block(const struct finder *finder, uint64_t block, uint64_t size)
{
    const struct chunk chunk = chunk_holding(finder->chunks, block);

    return chunk.area && (chunk_grains(chunk)->in_use & chunk_bit(chunk)) &&
           chunk_content(chunk).start == block && chunk_content(chunk).end == block + size - WORD;
}

/* Returns the length of a list of free chunks that seem to be in use, or -1 if it is none. Its
 * links point `offset` before a block, and from glibc 2.32 on are disguised. */
static int64_t follow(struct finder *finder, uint64_t link, uint64_t offset, uint64_t size,
                      bool frees)
{
    int64_t length = 0;

    for (; link; length++) {
        const uint64_t block = link + offset;
        const struct chunk chunk = chunk_holding(finder->chunks, block);

        if (!chunk.area || length > (int64_t)finder->chunks->count ||
            !is_block(finder, block, size))
            return -1;

        const uint64_t stored = region_word(chunk.area->region, block);

        if (frees)
            chunk_grains(chunk)->in_use &= ~chunk_bit(chunk);
        link = !stored || is_block(finder, stored + offset, size) ? stored : stored ^ block >> 12;
    }
    return length;
}

static void free_cached(struct finder *finder, uint64_t cache)
{
    const struct region *region = snapshot_region(finder->snapshot, cache);
    const uint64_t width = size_of(region, cache - HEADER) == LARGER_CACHE ? 2 : 1;

    for (int frees = 0; frees < 2; frees++)
        for (uint64_t i = 0; i < CACHE_LISTS; i++) {
            const uint64_t count = region_word(region, cache + i * width) % (1 << 8 * width);
            const uint64_t head = region_word(region, cache + CACHE_LISTS * width + i * WORD);

            if (follow(finder, head, 0, SMALLEST_CHUNK + i * CHUNK_GRAIN, frees) != (int64_t)count)
                return;
        }
}

static void free_listed(struct finder *finder)
{
    ARRAY_EACH (cache, finder->caches)
        free_cached(finder, *cache);
    ARRAY_EACH (top, finder->tops) {
        const uint64_t lists = *top - (uint64_t)FAST_LISTS * WORD;

        for (uint64_t i = 0; i < FAST_LISTS; i++) {
            const uint64_t head = snapshot_word(finder->snapshot, lists + i * WORD);

            if (follow(finder, head, HEADER, SMALLEST_CHUNK + i * CHUNK_GRAIN, false) > 0)
                follow(finder, head, HEADER, SMALLEST_CHUNK + i * CHUNK_GRAIN, true);
        }
        /* A pointer to a free chunk lies within the block before it. */
        snapshot_erase(finder->snapshot,
                       (struct span){lists, *top + (uint64_t)WORD * (BIN_WORDS + 2)});
    }
}

static bool add_areas(struct finder *finder)
{
    uint64_t done = 0;

    ARRAY_EACH (span, finder->snapshot->touched) {
        const struct region *region = snapshot_region(finder->snapshot, span->start);

        for (uint64_t page = span->start; region->kind == REGION_ANONYMOUS && page < span->end;
             page += PAGE)
            if (page >= done && !(done = add_area_at(finder, region, page)))
                return false;
    }
    return true;
}

/* Until the main arena is used, its top chunk lies within its own state. */
static bool is_main_heap_whole(const struct finder *finder)
{
    const uint64_t top = snapshot_word(finder->snapshot, finder->tops.items[0]);
    const struct region *region = snapshot_region(finder->snapshot, top);

    return (region && region->kind == REGION_LIBC) ||
           chunk_holding(finder->chunks, top + HEADER).area;
}

bool chunks_find(struct chunks *chunks, struct snapshot *snapshot, struct error *error)
{
    struct finder finder = {chunks, snapshot};

    ARRAY_EACH (region, snapshot->regions) {
        const uint64_t top = region->kind == REGION_LIBC && !finder.tops.count
                                 ? find_top(region, (struct span){region->start, region->end})
                                 : 0;

        if (top)
            ARRAY_PUSH(finder.tops, top);
    }

    const char *trouble =
        !finder.tops.count    ? "the state of glibc's allocator was not found in it"
        : !add_areas(&finder) ? "its heap is damaged, as by a write past a block's end"
        : !is_main_heap_whole(&finder)
            ? "its heap is in pieces, as when a program calls sbrk or protects part of it"
            : NULL;

    if (!trouble)
        free_listed(&finder);
    ARRAY_FREE(finder.tops);
    ARRAY_FREE(finder.caches);
    return !trouble || FAIL(error, "%s", trouble);
}

void chunks_free(struct chunks *chunks)
{
    ARRAY_EACH (area, chunks->areas)
        free(area->grains);
    ARRAY_FREE(chunks->areas);
}
