/* A sorted array of mappings. */
#include "symbols/space_private.h"

#include "symbols/copied_code.h"
#include "symbols/elf/locate.h"
#include "symbols/elf/symbol_table.h"

/* Real JITs must not pay much for the search for copies. */
enum { MOST_FAILED_SEARCHES = 2, MOST_SEARCHED = 8 << 20 };

const struct region *region_at(const struct unwind_source *source, uint64_t address)
{
    const struct address_space *space = space_of(source);
    const size_t index = FIRST_BEYOND(space->regions, address);

    return index < space->regions.count && space->regions.items[index].start <= address
               ? &space->regions.items[index]
               : NULL;
}

struct module *jit_module(struct address_space *space)
{
    if (!space->jit)
        space->jit = module_for_jit(space->modules, space->pid, space->parent_jit);
    return space->jit;
}

static void renew_version(struct address_space *space)
{
    space->source.version = ++space->modules->last_version;
}

static void count_mappings(const struct region *regions, size_t count, int change)
{
    for (size_t i = 0; i < count; i++)
        if (regions[i].module)
            regions[i].module->mappings += (size_t)change;
        else if (regions[i].former)
            regions[i].former->mappings += (size_t)change;
}

struct address_space *address_space_new(struct module_set *modules)
{
    struct address_space *space = NEW(struct address_space);

    space->source = (struct unwind_source){.cache = modules->rule_cache, .ask = &space_queries};
    space->modules = modules;
    renew_version(space);
    return space;
}

struct address_space *address_space_copy(const struct address_space *parent, pid_t child)
{
    struct address_space *space = NEW(struct address_space);

    space->source = parent->source;
    space->modules = parent->modules;
    space->pid = child;
    space->failed_searches = parent->failed_searches;
    memcpy(space->runtimes, parent->runtimes, sizeof space->runtimes);
    space->parent_jit = parent->jit ? parent->jit : parent->parent_jit;
    ARRAY_RESERVE(space->regions, parent->regions.count);
    ARRAY_EACH (region, parent->regions)
        space->regions.items[space->regions.count++] = *region;
    count_mappings(space->regions.items, space->regions.count, 1);
    if (space->source.has_jit)
        renew_version(space);
    return space;
}

void address_space_free(struct address_space *space)
{
    if (!space)
        return;
    if (space->jit)
        space->jit->runtime->close(space->jit->code);
    count_mappings(space->regions.items, space->regions.count, -1);
    ARRAY_FREE(space->regions);
    generated_code_free(space->generated);
    free(space);
}

/* Puts `added` in place of what it overlaps, keeping the parts that stick out. */
static void insert_region(struct address_space *space, struct region added)
{
    const size_t first = FIRST_BEYOND(space->regions, added.start), count = space->regions.count;
    struct region pieces[3], *regions = ARRAY_RESERVE(space->regions, count + 2);
    size_t last = first, piece_count = 0;

    while (last < count && regions[last].start < added.end)
        last++;
    if (first < last && regions[first].start < added.start) {
        pieces[piece_count] = regions[first];
        pieces[piece_count++].end = added.start;
    }
    pieces[piece_count++] = added;
    if (first < last && regions[last - 1].end > added.end) {
        pieces[piece_count] = regions[last - 1];
        pieces[piece_count++].start = added.end;
    }
    count_mappings(regions + first, last - first, -1);
    count_mappings(pieces, piece_count, 1);
    memmove(regions + first + piece_count, regions + last, (count - last) * sizeof *regions);
    memcpy(regions + first, pieces, piece_count * sizeof *regions);
    space->regions.count = count - (last - first) + piece_count;
}

static struct region find_original(const struct address_space *space, uint64_t address)
{
    uint64_t budget = MOST_SEARCHED;

    ARRAY_EACH (region, space->regions) {
        const struct module_identity *own = region->module ? &region->module->identity : NULL;

        if (!own || region->start > own->start + region->bias || own->end - own->start > budget)
            continue;
        budget -= own->end - own->start;

        const struct address_range copy = copy_of_function(region->module, space->pid, address);

        if (copy.end)
            return (struct region){copy.start, copy.end, copy.value, region->module};
    }
    return (struct region){0};
}

/* Only once code runs there is the copying sure to be over. */
void recognise_copy(struct address_space *space, struct region region, uint64_t address)
{
    if (region.former && copy_is_in_place(region.former, region.bias, space->pid, address)) {
        region = (struct region){region.start, region.end, region.bias, region.former};
    } else if (region.former) {
        region = (struct region){region.start, region.end};
    } else if (space->failed_searches == MOST_FAILED_SEARCHES) {
        return;
    } else if (!(region = find_original(space, address)).module) {
        space->failed_searches++;
        return;
    }
    insert_region(space, region);
    renew_version(space);
}

/* For anonymous code: the module whose place it takes, if any. `before` is the start of a file that
 * is mapped just below it, or NULL. */
static void note_former(struct address_space *space, struct region *added,
                        const struct code_mapping *before)
{
    const size_t first = FIRST_BEYOND(space->regions, added->start);
    const struct region *old = first < space->regions.count ? &space->regions.items[first] : NULL;

    if (old && old->start < added->end && (old->module || old->former)) {
        added->former = old->module ? old->module : old->former;
        added->bias = old->bias;
    } else if (before && (added->former = module_for_mapping(space->modules, before))) {
        added->bias = module_bias(added->former, before);
    }
}

static void map_after(struct address_space *space, const struct code_mapping *mapping,
                      const struct code_mapping *before)
{
    /* Every process has [vsyscall], which is neither a file nor JIT code. */
    if (mapping->start >= mapping->end || mapping->start > INT64_MAX)
        return;

    struct module *module = module_for_mapping(space->modules, mapping);
    struct region added = {mapping->start, mapping->end, module ? module_bias(module, mapping) : 0,
                           module};
    const struct region *old = region_at(&space->source, added.start);

    if (mapping->pid)
        space->pid = mapping->pid;
    /* A JIT makes the same pages executable again and again. */
    if (old && old->end >= added.end && old->module == module &&
        (!module || old->bias == added.bias))
        return;
    if (!module)
        note_former(space, &added, before);
    insert_region(space, added);
    for (size_t i = 0; module && module->runtime && i < RUNTIME_LIMIT; i++)
        if (runtimes[i] == module->runtime &&
            (!space->runtimes[i].module || space->runtimes[i].module == module))
            space->runtimes[i] = added;
    renew_version(space);
    if (!module && (!mapping->path || strcmp(mapping->path, "[stack]") != 0))
        space->source.has_jit = true;
}

void address_space_map(struct address_space *space, const struct code_mapping *mapping)
{
    map_after(space, mapping, NULL);
}

void address_space_map_text(struct address_space *space, pid_t pid, const char *maps)
{
    char *copy = xstrdup(maps);
    struct code_mapping mapping, file = {0};
    uint64_t file_end = 0;
    bool executable;

    for (char *text = copy; maps_next(&text, &mapping, &executable);) {
        mapping.pid = pid;
        if (executable)
            map_after(space, &mapping, mapping.start == file_end ? &file : NULL);
        if (mapping.inode && mapping.inode != file.inode &&
            !(executable && mapping.start == file_end))
            file = mapping;
        if (mapping.inode && mapping.inode == file.inode)
            file_end = mapping.end;
    }
    free(copy);
}

/* A JIT that puts new code at an old address changes that address's meaning. */
static void notice_jit_reuse(struct address_space *space)
{
    const uint64_t reuses = space->jit ? space->jit->runtime->reuses(space->jit->code) : 0;

    if (reuses != space->jit_reuses)
        renew_version(space);
    space->jit_reuses = reuses;
}

uint64_t address_space_version(const struct address_space *space)
{
    notice_jit_reuse((struct address_space *)space);
    return space->source.version;
}

struct module *address_space_find(struct address_space *space, uint64_t address,
                                  uint64_t *elf_address)
{
    const struct region *region = region_at(&space->source, address);

    if (!region)
        return NULL;
    if (region->module) {
        *elf_address = address - region->bias;
        region->module->is_wanted = true;
        return region->module;
    }

    struct module *jit = jit_module(space);

    *elf_address = jit->runtime->place(jit->code, address);
    return jit;
}

/* A module's data follows its code. */
struct module *address_space_find_variable(struct address_space *space, uint64_t address,
                                           uint64_t *elf_address)
{
    const size_t after = FIRST_BEYOND(space->regions, address);
    const struct region *region = after ? &space->regions.items[after - 1] : NULL;

    if (!region || !region->module || !region->module->image ||
        !image_is_variable(region->module->image, address - region->bias))
        return NULL;
    *elf_address = address - region->bias;
    region->module->is_wanted = true;
    return region->module;
}

struct module *address_space_runtime(const struct address_space *space, size_t index,
                                     uint64_t *bias)
{
    *bias = space->runtimes[index].bias;
    return space->runtimes[index].module;
}

const struct unwind_source *address_space_rules(struct address_space *space)
{
    return &space->source;
}
