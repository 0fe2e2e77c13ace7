/* The runtime allocates each g as an ordinary object, so every program has the descriptor of that
 * type. It names the fields with their offsets, and leads to the descriptors of theirs. */
#include "runtime/go/layout.h"

#include "symbols/module_private.h"

#include <stdio.h>

/* In bytes, in the descriptors of any type, of a pointer or array, of a structure, and of its
 * fields. */
enum { TYPE_KIND = 23, TYPE_ELEMENT = 48, STRUCTURE_FIELDS = 56, STRUCTURE_COUNT = 64 };
enum { FIELD_TYPE = 8, FIELD_OFFSET = 16, FIELD_SIZE = 24 };
enum { KIND_MASK = 31, KIND_ARRAY = 17, KIND_POINTER = 22, KIND_STRUCTURE = 25, MOST_FIELDS = 256 };

#define PLACE(field) offsetof(struct go_layout, field)

/* A path of fields. The offset counts from the last thing that was pointed at. */
struct part {
    size_t place;
    const char *path[3];
};

static const struct part parts_of_g[] = {
    {PLACE(stack), {"stack", "lo"}},    {PLACE(machine), {"m"}},
    {PLACE(saved_sp), {"sched", "sp"}}, {PLACE(saved_pc), {"sched", "pc"}},
    {PLACE(call_sp), {"syscallsp"}},    {PLACE(call_pc), {"syscallpc"}},
    {PLACE(status), {"atomicstatus"}},  {PLACE(id), {"goid"}},
    {PLACE(reason), {"waitreason"}},    {PLACE(switches), {"trackingSeq"}},
    {PLACE(start), {"startpc"}},        {PLACE(labels), {"labels"}},
};
static const struct part parts_of_m[] = {
    {PLACE(next_machine), {"m", "alllink"}},
    {PLACE(tid), {"m", "procid"}},
    {PLACE(current), {"m", "curg"}},
    {PLACE(first_function), {"m", "mstartfn"}},
};
static const struct part parts_of_p[] = {
    {PLACE(cache), {"mcache"}},
    {PLACE(cached_spans), {"mcache", "alloc"}},
};
static const struct part parts_of_span[] = {
    {PLACE(span_used), {"mcache", "alloc", "allocCount"}},
    {PLACE(span_object_size), {"mcache", "alloc", "elemsize"}},
    {PLACE(span_counted), {"mcache", "alloc", "allocCountBeforeCache"}},
};
/* Go 1.18 counts a span as full when a cache takes it. */
static const struct part span_counted_in_1_18 = {PLACE(span_counted),
                                                 {"mcache", "alloc", "nelems"}};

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

bool go_type_has_field(struct go_search *search, uint64_t type, const char *name)
{
    return enter_field(search, &type, name, &(uint64_t){0});
}

/* Returns the largest of the offsets, or UINT64_MAX if one is missing. */
static uint64_t find_parts(struct go_search *search, uint64_t root, const struct part *parts,
                           size_t count, struct go_layout *layout)
{
    uint64_t largest = 0;

    for (const struct part *part = parts; part < parts + count; part++) {
        uint64_t type = root, *offset = (uint64_t *)((char *)layout + part->place);

        for (size_t i = 0; i < COUNT(part->path) && part->path[i]; i++) {
            if (kind_of(search, type) == KIND_ARRAY)
                type = go_search_pointer(search, type + TYPE_ELEMENT);
            if (kind_of(search, type) == KIND_POINTER) {
                type = go_search_pointer(search, type + TYPE_ELEMENT);
                *offset = 0;
            }
            if (!enter_field(search, &type, part->path[i], offset))
                return UINT64_MAX;
        }
        largest = MAX(largest, *offset);
    }
    return largest;
}

#define FIND_PARTS(root, parts) find_parts(&search, root, parts, COUNT(parts), layout)

void go_find_layout(const struct image *image, const struct go_table *table,
                    struct go_layout *layout)
{
    struct go_search search = {image, table};
    uint64_t g = 0, p = 0;

    layout->release = table->release;
    go_find_variables(&search, layout, &g, &p);

    const uint64_t last_in_g = FIND_PARTS(g, parts_of_g);

    layout->size = last_in_g + 2 * sizeof(uint64_t); /* A stack has two words. */
    layout->has_goroutines = last_in_g <= GO_LARGEST_OFFSET &&
                             FIND_PARTS(g, parts_of_m) != UINT64_MAX && layout->goroutines &&
                             layout->goroutine_count && layout->machines && layout->reasons;
    layout->has_caches =
        layout->processors && FIND_PARTS(p, parts_of_p) != UINT64_MAX &&
        (table->release == 18
             ? MAX(find_parts(&search, p, parts_of_span, COUNT(parts_of_span) - 1, layout),
                   find_parts(&search, p, &span_counted_in_1_18, 1, layout))
             : FIND_PARTS(p, parts_of_span)) < GO_SPAN_SIZE - 8;
    /* Its rate is written to, so it takes a release whose source has been read. */
    layout->has_heap = go_release_is_known(table->release) && layout->heap_rate &&
                       layout->heap_buckets && layout->heap_cycle && layout->counters_size &&
                       layout->statistics;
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

bool module_go_is_inlined_at(struct module *module, uint64_t address, uint64_t call)
{
    const struct go_file *go = module->code;
    bool found = false;
    unsigned guard;

    if (!module_enter(module, &guard))
        return false;
    for (int depth = 0; depth < NAMES_MAX_INLINED && address && !found; depth++)
        found = (address = go_table_inlined_at(&go->table, address)) == call;
    return module_leave(module, guard) && found;
}
