/* Three levels, each built on first use: the units by address, a unit's functions by address, and
 * the flattened tree of what is inlined in a function. */
#include "symbols/dwarf/index.h"

#include "base/map.h"
#include "symbols/elf/image.h"
#include "symbols/ranges.h"

#include <dwarf.h>

enum { MAX_DEPTH = 256 };

typedef ARRAY(Dwarf_Die) die_list;

/* A unit's functions, a function's inlined calls, or any entry's children. */
struct listing {
    die_list dies;
    range_list ranges; /* values index `dies` */
    struct address_range packed;
};

struct dwarf_index {
    Dwarf *dwarf;
    struct dwarf_package *package;
    struct address_range
        packed; /* the code of the unit being read, if it is in one piece and from there */
    uint64_t first_code;
    range_list units;              /* values are the offsets of their entries */
    bool scanned;                  /* Units that .debug_aranges leaves out have been added. */
    struct map contents, children; /* to listings, by the entry's place in memory */
    const char *missing_part;
    size_t unit_count;
};

static bool add_ranges(const struct dwarf_index *index, Dwarf_Die *die, uint64_t value,
                       range_list *ranges)
{
    const size_t count = ranges->count;
    const struct address_range *packed = &index->packed;
    const bool lacks_base = packed->start && dwarf_hasattr(die, DW_AT_ranges);
    Dwarf_Addr base = 0, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        const uint64_t shift =
            lacks_base && !base && end <= packed->end - packed->start ? packed->start : 0;

        if (start + shift >= index->first_code && start < end)
            ARRAY_PUSH(*ranges, (struct address_range){start + shift, end + shift, value});
    }
    return ranges->count > count;
}

struct dwarf_index *dwarf_index_new(Dwarf *dwarf, struct dwarf_package *package,
                                    uint64_t first_code)
{
    struct dwarf_index *index = NEW(struct dwarf_index);
    Dwarf_Aranges *table;
    size_t count;

    index->dwarf = dwarf;
    index->package = package;
    index->first_code = first_code;
    if (dwarf_getaranges(dwarf, &table, &count) != 0)
        return index;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off unit;

        if (dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &size, &unit) == 0 && size &&
            start >= first_code)
            ARRAY_PUSH(index->units, (struct address_range){start, start + size, unit});
    }
    ranges_sort(&index->units);
    return index;
}

static void free_listings(struct map *listings)
{
    MAP_EACH (entry, *listings) {
        struct listing *listing = (struct listing *)entry->value;

        ARRAY_FREE(listing->dies);
        ARRAY_FREE(listing->ranges);
        free(listing);
    }
    map_free(listings);
}

void dwarf_index_free(struct dwarf_index *index)
{
    if (!index)
        return;
    free_listings(&index->contents);
    free_listings(&index->children);
    ARRAY_FREE(index->units);
    free(index);
}

/* clang writes no .debug_aranges, and a program may mix its objects with gcc's. */
static void scan_units(struct dwarf_index *index)
{
    struct map listed = {0};
    size_t header_size;
    Dwarf_Die unit;

    ARRAY_EACH (range, index->units)
        map_put(&listed, range->value, 1);
    for (Dwarf_Off at = 0, next;
         dwarf_nextcu(index->dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0; at = next)
        if (!map_get(&listed, at + header_size) &&
            dwarf_offdie(index->dwarf, at + header_size, &unit))
            add_ranges(index, &unit, at + header_size, &index->units);
    map_free(&listed);
    ranges_sort(&index->units);
    index->scanned = true;
}

static bool can_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
           tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type || tag == DW_TAG_module;
}

static bool can_hold_inlined_calls(int tag)
{
    return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
           tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* Lists, each before those inside it, the entries below `parent` that have the tag and code.
 * Returns the zero byte that ends the parent's children, if it got there. clang writes no links to
 * siblings, so without that libdw would read every entry again for each level above it. */
static uint8_t *collect(const struct dwarf_index *index, Dwarf_Die *parent, int wanted, int depth,
                        struct listing *listing)
{
    Dwarf_Die die, next;

    if (depth == MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return NULL;
    for (;; die = next) {
        const int tag = dwarf_tag(&die);
        uint8_t *end = NULL;

        if (tag != DW_TAG_subprogram || !dwarf_hasattr(&die, DW_AT_declaration)) {
            if (tag == wanted && add_ranges(index, &die, listing->dies.count, &listing->ranges))
                ARRAY_PUSH(listing->dies, die);
            if (wanted == DW_TAG_subprogram ? can_hold_functions(tag) : can_hold_inlined_calls(tag))
                end = collect(index, &die, wanted, depth + 1, listing);
        }
        if (!end) {
            const int outcome = dwarf_siblingof(&die, &next);

            if (outcome != 0)
                return outcome > 0 ? next.addr : NULL;
        } else if (!dwarf_die_addr_die(dwarf_cu_getdwarf(die.cu), end + 1, &next) ||
                   next.cu != die.cu) {
            return NULL;
        } else if (end[1] == 0) {
            return end + 1;
        }
    }
}

static struct listing *listing_for(struct map *listings, const Dwarf_Die *die, bool *is_new)
{
    struct listing *listing = map_get_pointer(listings, (uintptr_t)die->addr);

    *is_new = !listing;
    if (!listing)
        map_put_pointer(listings, (uintptr_t)die->addr, listing = NEW(struct listing));
    return listing;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* With split DWARF the entries are in a package or a .dwo file. libdw opens the latter and checks
 * its id, but would wait for ever on a FIFO. */
static Dwarf_Die full_unit(struct dwarf_index *index, Dwarf_Die *unit, struct address_range *packed)
{
    const char *name = text_of(unit, DW_AT_dwo_name), *folder = text_of(unit, DW_AT_comp_dir);
    Dwarf_Die split = {0};
    struct stat status;

    if (!name && !(name = text_of(unit, DW_AT_GNU_dwo_name)))
        return *unit;
    if (index->package && dwarf_package_unit(index->package, unit, &split)) {
        if (dwarf_lowpc(unit, &packed->start) != 0 || dwarf_highpc(unit, &packed->end) != 0)
            packed->start = 0;
        return split;
    }

    char *path = *name == '/' || !folder ? xstrdup(name) : xasprintf("%s/%s", folder, name);

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    free(path);
    if (!split.addr)
        index->missing_part = name;
    return split.addr ? split : *unit;
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_place *place)
{
    const struct address_range *range = ranges_find(&index->units, address);
    bool is_new;

    index->packed = (struct address_range){0};
    if (!range && !index->scanned) {
        scan_units(index);
        range = ranges_find(&index->units, address);
    }
    if (!range || !dwarf_offdie(index->dwarf, range->value, &place->unit))
        return false;

    struct listing *functions = listing_for(&index->contents, &place->unit, &is_new);
    Dwarf_Die unit = is_new ? full_unit(index, &place->unit, &functions->packed) : place->unit;

    index->packed = functions->packed;
    if (is_new) {
        collect(index, &unit, DW_TAG_subprogram, 0, functions);
        ranges_sort(&functions->ranges);
        index->unit_count++;
    }
    place->count = 0;
    if (!(range = ranges_find(&functions->ranges, address)))
        return true;
    place->scopes[place->count++] = functions->dies.items[range->value];

    struct listing *calls = listing_for(&index->contents, &place->scopes[0], &is_new);

    if (is_new)
        collect(index, &place->scopes[0], DW_TAG_inlined_subroutine, 0, calls);
    ARRAY_EACH (call, calls->ranges)
        if (call->start <= address && address < call->end && place->count < NAMES_MAX_INLINED)
            place->scopes[place->count++] = calls->dies.items[call->value];
    return true;
}

/* The child of `parent` that is `die` or holds it: the last one that does not lie after it. */
static bool child_towards(struct dwarf_index *index, Dwarf_Die *parent, const Dwarf_Die *die,
                          Dwarf_Die *child)
{
    bool is_new;
    struct listing *children = listing_for(&index->children, parent, &is_new);

    for (int end = is_new ? dwarf_child(parent, child) : 1; !end;
         end = dwarf_siblingof(child, child))
        ARRAY_PUSH(children->ranges, (struct address_range){(uintptr_t)child->addr});

    const size_t count = ranges_up_to(&children->ranges, (uintptr_t)die->addr);

    return count && dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu),
                                       (void *)children->ranges.items[count - 1].start, child);
}

size_t dwarf_index_parents(struct dwarf_index *index, Dwarf_Die *die, Dwarf_Die *parents,
                           size_t room)
{
    Dwarf_Die scope, child;
    size_t count = 0;

    if (!dwarf_diecu(die, &scope, NULL, NULL))
        return 0;
    while (count < room && child_towards(index, &scope, die, &child)) {
        if (child.addr == die->addr)
            return count;
        parents[count++] = scope = child;
    }
    return 0;
}

size_t dwarf_index_unit_count(const struct dwarf_index *index)
{
    return index->unit_count;
}

const char *dwarf_index_missing_part(const struct dwarf_index *index)
{
    return index->missing_part;
}
