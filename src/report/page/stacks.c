/* The page's stacks and samples. All profiles share one tree, so a stack costs only the frames that
 * no other has. Past `most_nodes` the lightest stacks end early, in a frame that says so; no total
 * changes. */
#include "report/page/parts.h"

#include "profile/code_kind.h"
#include "report/svg/flame_tree.h"

#include <math.h>

enum { MOST_LABELS = 32 };

#define FRAME_PRUNED "[too small to keep]"

/* Where a location's frames lie in `frames`, the outermost first. */
struct frame_range {
    uint32_t first, count;
};

struct entry {
    const struct sample *sample;
    double weight;
    uint32_t node;
};

struct packer {
    struct page_stacks *stacks;
    const struct profile *profile;
    bool *is_own;
    uint32_t *strings; /* by the profile's id, plus one */
    struct frame_range *locations;
    ARRAY(uint32_t) frames;
    bool by_program;
    size_t node_limit;
};

static uint32_t string_of(struct packer *packer, string_id id)
{
    if (!packer->strings[id])
        packer->strings[id] =
            intern_text(&packer->stacks->strings, profile_text(packer->profile, id)) + 1;
    return packer->strings[id] - 1;
}

static uint32_t add_frame(struct page_stacks *stacks, struct page_frame frame, struct frame_use use)
{
    const uint32_t id = intern(&stacks->frames, &frame, sizeof frame);

    if (id == stacks->uses.count)
        ARRAY_PUSH(stacks->uses, use);
    return id;
}

static uint32_t add_named_frame(struct page_stacks *stacks, uint32_t name, uint32_t flags)
{
    return add_frame(stacks, (struct page_frame){name, .flags = flags},
                     (struct frame_use){.binary = ""});
}

static struct frame_range frames_of(struct packer *packer, uint32_t index)
{
    const struct profile *profile = packer->profile;
    const struct location *location = &profile->locations.items[index];
    struct frame_range *range = &packer->locations[index];

    if (range->count)
        return *range;
    *range = (struct frame_range){(uint32_t)packer->frames.count, location->line_count};
    for (uint32_t i = location->line_count; i--;) {
        const struct function *function = &profile->functions.items[location->lines[i].function];
        const uint32_t kind = is_admission(profile_text(profile, function->name)) ? PAGE_ADMISSION
                              : packer->is_own[function->name]                    ? 0
                                                                                  : PAGE_RUNTIME;
        const uint32_t flags = (i + 1 < location->line_count ? PAGE_INLINED : 0) | kind;
        const struct page_frame frame = {string_of(packer, function->name),
                                         string_of(packer, function->file), location->lines[i].line,
                                         flags};
        const string_id binary = location->mapping == PROFILE_NO_MAPPING
                                     ? 0
                                     : profile->mappings.items[location->mapping].file;

        ARRAY_PUSH(packer->frames, add_frame(packer->stacks, frame,
                                             (struct frame_use){0, profile_text(profile, binary),
                                                                function->start_line}));
    }
    return *range;
}

/* Returns 0 if the node would be new and `may_add` is false. */
static uint32_t child_of(struct page_stacks *stacks, uint32_t parent, uint32_t frame, bool may_add)
{
    uint32_t node = (uint32_t)map_get(&stacks->children, pair_key(parent, frame));

    if (!node && may_add) {
        node = (uint32_t)stacks->children.count + 1;
        map_put(&stacks->children, pair_key(parent, frame), node);
        buffer_add_varint(&stacks->parents, node - parent);
        buffer_add_varint(&stacks->node_frames, frame);
    }
    return node;
}

static uint32_t add_stack(struct packer *packer, const struct sample *sample, double weight)
{
    struct page_stacks *stacks = packer->stacks;
    const struct label *program =
        packer->by_program ? sample_label(packer->profile, sample, "process") : NULL;
    uint32_t node = 0;

    if (program)
        node =
            child_of(stacks, 0,
                     add_named_frame(stacks, string_of(packer, program->text), PAGE_PROGRAM), true);
    for (uint32_t depth = sample->depth; depth--;) {
        const struct frame_range range = frames_of(packer, sample->stack[depth]);

        for (uint32_t i = range.first; i < range.first + range.count; i++) {
            const uint32_t frame = packer->frames.items[i],
                           child = child_of(stacks, node, frame,
                                            stacks->children.count < packer->node_limit);

            if (!child) {
                const uint32_t name = intern_text(&stacks->strings, FRAME_PRUNED);

                stacks->is_pruned = true;
                return child_of(stacks, node, add_named_frame(stacks, name, PAGE_ADMISSION), true);
            }
            stacks->uses.items[frame].weight += weight;
            node = child;
        }
    }
    return node;
}

/* Labels that are numbers, such as a block's size, are left out. */
static uint32_t add_labels(struct packer *packer, const struct sample *sample)
{
    uint32_t texts[2 * MOST_LABELS];
    size_t count = 0;

    for (uint32_t i = 0; i < MIN(sample->label_count, MOST_LABELS); i++)
        if (sample->labels[i].text) {
            texts[count++] = string_of(packer, sample->labels[i].key);
            texts[count++] = string_of(packer, sample->labels[i].text);
        }
    return intern(&packer->stacks->label_sets, texts, count * sizeof *texts);
}

ORDER(heaviest_first, const struct entry *, COMPARE((*b)->weight, (*a)->weight) ?: COMPARE(*a, *b))

static struct entry *weigh_samples(const struct profile *profile)
{
    struct entry *entries = xcalloc(profile->samples.count, sizeof *entries);

    for (size_t column = 0; column < profile->type_count; column++) {
        const double total = (double)MAX(profile_total(profile, column), 1);

        for (size_t i = 0; i < profile->samples.count; i++) {
            entries[i].sample = &profile->samples.items[i];
            entries[i].weight += (double)entries[i].sample->values[column] / total;
        }
    }
    return entries;
}

static void add_profile(struct packer *packer)
{
    const struct profile *profile = packer->profile;
    const size_t count = profile->samples.count;
    struct buffer *out = &packer->stacks->samples;
    struct entry *entries = weigh_samples(profile);
    ARRAY(struct entry *) order = {0};

    packer->is_own = own_function_names(profile);
    packer->strings = xcalloc(profile_string_count(profile), sizeof *packer->strings);
    packer->locations = xcalloc(profile->locations.count, sizeof *packer->locations);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(order, &entries[i]);
    ARRAY_SORT(order, heaviest_first);
    ARRAY_EACH (entry, order)
        (*entry)->node = add_stack(packer, (*entry)->sample, (*entry)->weight);
    /* Column by column, which compresses best. */
    buffer_add_varint(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(out, entries[i].node);
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(out, add_labels(packer, entries[i].sample));
    for (size_t column = 0; column < profile->type_count; column++)
        for (size_t i = 0; i < count; i++)
            buffer_add_varint(out, (uint64_t)MAX(entries[i].sample->values[column], 0));
    ARRAY_FREE(order);
    ARRAY_FREE(packer->frames);
    free(packer->locations);
    free(packer->strings);
    free(packer->is_own);
    free(entries);
}

static void add_errors(const struct run *run, size_t kind, struct buffer *out)
{
    for (size_t column = 0; column < HEAP_COLUMNS; column++) {
        const double *variances = run->variances[kind][column].items;
        const size_t known = run->variances[kind][column].count;

        for (size_t i = 0; known && i < run->profiles[kind]->samples.count; i++)
            buffer_add_varint(out,
                              i < known ? (uint64_t)MIN(round(sqrt(variances[i])), 0x1p62) : 0);
    }
}

/* Each entry is a row of 32-bit numbers. */
static void add_rows(const struct intern_table *table, struct buffer *out)
{
    buffer_add_varint(out, table->entries.count);
    ARRAY_EACH (entry, table->entries) {
        const uint32_t *row = entry->bytes;

        buffer_add_varint(out, entry->size / sizeof *row);
        for (size_t i = 0; i < entry->size / sizeof *row; i++)
            buffer_add_varint(out, row[i]);
    }
}

void page_add_stacks(const struct run *run, struct page_stacks *stacks, struct buffer *tables)
{
    /* The later profiles mostly repeat the first one's stacks, but each is sure of some room. */
    const size_t reserve = stacks->most_nodes / 4 / RUN_PROFILE_LIMIT;
    size_t node_limit = stacks->most_nodes;
    bool by_program = false;

    intern_text(&stacks->strings, "");
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        if (run->profiles[kind]) {
            by_program |= has_several_programs(run->profiles[kind]);
            node_limit -= reserve;
        }
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++)
        if (run->profiles[kind]) {
            node_limit += reserve;
            add_profile(&(struct packer){stacks, run->profiles[kind], .by_program = by_program,
                                         .node_limit = node_limit});
            add_errors(run, kind, &stacks->samples);
        }
    add_rows(&stacks->frames, tables);
    add_rows(&stacks->label_sets, tables);
    buffer_add_varint(tables, stacks->children.count);
    buffer_add(tables, stacks->parents.bytes, stacks->parents.size);
    buffer_add(tables, stacks->node_frames.bytes, stacks->node_frames.size);
    buffer_add(tables, stacks->samples.bytes, stacks->samples.size);
}

void page_stacks_free(struct page_stacks *stacks)
{
    intern_free(&stacks->strings);
    intern_free(&stacks->frames);
    intern_free(&stacks->label_sets);
    ARRAY_FREE(stacks->uses);
    map_free(&stacks->children);
    buffer_free(&stacks->parents);
    buffer_free(&stacks->node_frames);
    buffer_free(&stacks->samples);
}
