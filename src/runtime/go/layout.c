/* The runtime allocates each g as an ordinary object, so every program has the descriptor of that
 * type. It names the fields with their offsets, and leads to the descriptors of theirs. */
#include "runtime/go/layout.h"

#include "symbols/module_private.h"

#include <stdio.h>

/* In bytes, in the descriptors of any type, of a pointer, of a structure, and of its fields. */
enum { TYPE_KIND = 23, POINTER_TARGET = 48, STRUCTURE_FIELDS = 56, STRUCTURE_COUNT = 64 };
enum { FIELD_TYPE = 8, FIELD_OFFSET = 16, FIELD_SIZE = 24 };
enum { KIND_MASK = 31, KIND_POINTER = 22, KIND_STRUCTURE = 25, MOST_FIELDS = 256 };

#define PLACE(field) offsetof(struct go_layout, field)

/* Fields of a g. The second name is of a field within that, or in what it points at. */
static const struct part {
    const char *name, *inner;
    size_t place;
} parts[] = {
    {"stack", "lo", PLACE(stack)},         {"m", NULL, PLACE(machine)},
    {"sched", "sp", PLACE(saved_sp)},      {"sched", "pc", PLACE(saved_pc)},
    {"syscallsp", NULL, PLACE(call_sp)},   {"syscallpc", NULL, PLACE(call_pc)},
    {"atomicstatus", NULL, PLACE(status)}, {"goid", NULL, PLACE(id)},
    {"waitreason", NULL, PLACE(reason)},   {"trackingSeq", NULL, PLACE(switches)},
    {"startpc", NULL, PLACE(start)},       {"labels", NULL, PLACE(labels)},
    {"m", "alllink", PLACE(next_machine)}, {"m", "procid", PLACE(tid)},
    {"m", "curg", PLACE(current)},         {"m", "mstartfn", PLACE(first_function)},
};

/* Some linkers leave a position-independent program's pointers zero in the file. */
uint64_t go_search_pointer(struct go_search *search, uint64_t address)
{
    const uint64_t value = bytes_u64(image_at(search->image, address), 0);
    const struct bytes table =
        value || search->relocations.count ? (struct bytes){0} : go_relocations(search->image);
    Elf64_Rela entry;

    for (size_t at = 0; bytes_read(table, at, &entry, sizeof entry); at += sizeof entry)
        if (entry.r_addend)
            map_put(&search->relocations, entry.r_offset, (uint64_t)entry.r_addend);
    return value ? value : map_get(&search->relocations, address);
}

static unsigned kind_of(const struct go_search *search, uint64_t type)
{
    return bytes_u32(image_at(search->image, type), TYPE_KIND) & KIND_MASK;
}

/* Adds the field's offset, and replaces `type` by the field's. */
static bool enter_field(struct go_search *search, uint64_t *type, const char *name,
                        uint64_t *offset)
{
    const struct image *image = search->image;
    const uint64_t count = bytes_u64(image_at(image, *type), STRUCTURE_COUNT);
    const uint64_t fields = go_search_pointer(search, *type + STRUCTURE_FIELDS);
    const size_t length = strlen(name);
    /* Up to 1.18, the lowest bit says whether the field is embedded. */
    const unsigned shift = search->table->release == 18;

    for (uint64_t i = 0; kind_of(search, *type) == KIND_STRUCTURE && i < MIN(count, MOST_FIELDS);
         i++) {
        const uint64_t field = fields + i * FIELD_SIZE;
        /* A byte of flags, the length, and the text. */
        const struct bytes text = image_at(image, go_search_pointer(search, field));

        if (text.size >= 2 + length && text.data[1] == length &&
            memcmp(text.data + 2, name, length) == 0) {
            *offset += bytes_u64(image_at(image, field), FIELD_OFFSET) >> shift;
            *type = go_search_pointer(search, field + FIELD_TYPE);
            return true;
        }
    }
    return false;
}

static bool find_part(struct go_search *search, uint64_t type, const struct part *part,
                      struct go_layout *layout)
{
    uint64_t *offset = (uint64_t *)((char *)layout + part->place);

    if (!enter_field(search, &type, part->name, offset))
        return false;
    if (part->inner && kind_of(search, type) == KIND_POINTER) {
        *offset = 0;
        type = go_search_pointer(search, type + POINTER_TARGET);
        return enter_field(search, &type, part->inner, offset);
    }
    if (part->inner && !enter_field(search, &type, part->inner, offset))
        return false;
    layout->size = MAX(layout->size, *offset + 2 * sizeof(uint64_t)); /* A stack has two words. */
    return *offset <= GO_LARGEST_OFFSET;
}

void go_find_layout(const struct image *image, const struct go_table *table,
                    struct go_layout *layout)
{
    struct go_search search = {image, table};
    const uint64_t type = go_find_variables(&search, layout);
    size_t found = 0;

    while (found < COUNT(parts) && find_part(&search, type, &parts[found], layout))
        found++;
    layout->has_goroutines = found == COUNT(parts) && layout->goroutines &&
                             layout->goroutine_count && layout->machines && layout->reasons;
    /* Its rate is written to, so it takes a release whose source has been read. */
    layout->has_heap = go_table_is_known(table) && layout->heap_rate && layout->heap_buckets &&
                       layout->heap_cycle && layout->counters_size;
    map_free(&search.relocations);
}

const struct go_layout *module_go_layout(struct module *module)
{
    struct go_file *go = module->code;
    unsigned guard;

    if (!go->was_examined && module_enter(module, &guard)) {
        go_find_layout(module->image, &go->table, &go->layout);
        if (!module_leave(module, guard))
            go->layout = (struct go_layout){0};
    }
    go->was_examined = true;
    return &go->layout;
}

const char *module_go_function(struct module *module, uint64_t address)
{
    struct go_file *go = module->code;
    unsigned guard;

    if (!module_enter(module, &guard))
        return NULL;
    snprintf(go->name, sizeof go->name, "%s", go_table_unwrapped(&go->table, address));
    return module_leave(module, guard) && *go->name ? go->name : NULL;
}
