/* What the instructions of generated code say about its frames. They are read from the process, and
 * may be replaced at any time. */
#include "symbols/space_private.h"

#include "base/clock.h"
#include "symbols/elf/locate.h"
#include "unwind/code.h"

enum { LONGEST_INSTRUCTION = 16, PAGES = 64, MOST_PLACES = 1 << 17 };
#define TRUSTED_FOR (250 * MILLISECOND)

/* A copy outlasts the process, whose last samples are unwound after its end. */
struct page {
    struct code code;
    int64_t read_at;
    uint8_t bytes[SMALLEST_PAGE + LONGEST_INSTRUCTION];
};

/* What is known of an address holds while the bytes around it are the same. */
struct place {
    int64_t compared_at;
    uint8_t around[2 * LONGEST_INSTRUCTION];
    bool follows_call, has_rule;
    struct rule rule;
};

struct generated_code {
    struct map indexes; /* by address, plus one */
    ARRAY(struct place) places;
    struct page *pages[PAGES];
};

struct reader {
    struct code_reader base;
    struct address_space *space;
    int64_t began;
};

static const struct code *read_page(const struct code_reader *base, uint64_t address)
{
    static const struct code none;
    const struct reader *reader = (const struct reader *)base;
    const struct region *region = region_at(&reader->space->source, address);
    const uint64_t start = address & -(uint64_t)SMALLEST_PAGE;
    struct page **slot = &reader->space->generated->pages[start / SMALLEST_PAGE % PAGES];

    if (!region || region->module)
        return &none;

    struct page *page = *slot ? *slot : (*slot = NEW(struct page));
    const size_t size = MIN(sizeof page->bytes, region->end - start);

    if (page->code.address != start)
        page->code = (struct code){start, page->bytes};
    else if (page->read_at == reader->began)
        return &page->code;
    page->read_at = reader->began;
    if (process_read(reader->space->pid, start, page->bytes, size))
        page->code.size = size;
    return &page->code;
}

static bool ends_with_call(const struct address_space *space, const struct code *code)
{
    const uint64_t end = code->address + code->size;
    struct instruction call;

    for (uint64_t at = code->address; at < end; at += INSTRUCTION_ALIGNMENT)
        if (code_decode(code, at, &call) && call.flow == FLOW_CALL && call.next == end &&
            (!call.target || region_at(&space->source, call.target)))
            return true;
    return false;
}

/* Bytes outside the region count as zeros. */
static bool read_around(const struct address_space *space, uint64_t address, uint8_t *around)
{
    const struct region *region = region_at(&space->source, address - 1);
    const uint64_t before = region ? MIN(address - region->start, LONGEST_INSTRUCTION) : 0;
    const uint64_t after = region ? MIN(region->end - address, LONGEST_INSTRUCTION) : 0;

    return process_read(space->pid, address - before, around + LONGEST_INSTRUCTION - before,
                        before + after);
}

/* Valid until the next call. */
static struct place *place_at(struct address_space *space, uint64_t address)
{
    struct generated_code *generated =
        space->generated ? space->generated : (space->generated = NEW(struct generated_code));
    uint64_t number = map_get(&generated->indexes, address);
    struct place now = {clock_now()};

    if (!number) {
        if (generated->places.count == MOST_PLACES) {
            map_free(&generated->indexes);
            generated->places.count = 0;
        }
        ARRAY_PUSH(generated->places, (struct place){.follows_call = true});
        map_put(&generated->indexes, address, number = generated->places.count);
    }

    struct place *place = &generated->places.items[number - 1];
    const bool is_new = !place->compared_at;

    if (!is_new && now.compared_at - place->compared_at < TRUSTED_FOR)
        return place;
    place->compared_at = now.compared_at;
    if (read_around(space, address, now.around) &&
        (is_new || memcmp(now.around, place->around, sizeof now.around) != 0)) {
        now.follows_call = ends_with_call(
            space, &(struct code){address - LONGEST_INSTRUCTION, now.around, LONGEST_INSTRUCTION});
        *place = now;
    }
    return place;
}

struct rule generated_code_infer(struct address_space *space, uint64_t pc)
{
    struct place *place = place_at(space, pc);

    if (!place->has_rule) {
        const struct reader reader = {{read_page}, space, clock_now()};

        place->rule = code_rule_of_generated(&reader.base, pc);
        place->has_rule = true;
    }
    return place->rule;
}

bool generated_code_follows_call(struct address_space *space, uint64_t address)
{
    return place_at(space, address)->follows_call;
}

void generated_code_free(struct generated_code *generated)
{
    if (!generated)
        return;
    map_free(&generated->indexes);
    ARRAY_FREE(generated->places);
    for (size_t i = 0; i < PAGES; i++)
        free(generated->pages[i]);
    free(generated);
}
