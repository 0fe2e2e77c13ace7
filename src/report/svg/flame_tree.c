/* A node is always made after its parent, so one backward pass turns self values into totals. A
 * node is never wider than its parent, so pruning by width leaves a tree. */
#include "report/svg/flame_tree.h"

#include "profile/code_kind.h"
#include "profile/selection.h"

enum { LONGEST_CYCLE = 32 };
enum { DEEPEST = 2048, BUDGET_BYTES = 3000000, BYTES_A_NODE = 44, BYTES_A_STATE_NODE = 80 };

const char *const state_names[STATE_COUNT] = {"running", "runnable", "sleep",   "lock", "io",
                                              "poll",    "child",    "stopped", "gil",  "other"};

static size_t state_of(const struct profile *profile, const struct sample *sample)
{
    const struct label *label = sample_label(profile, sample, "state");
    size_t state = 0;

    while (state < STATE_COUNT - 1 &&
           !(label && strcmp(profile_text(profile, label->text), state_names[state]) == 0))
        state++;
    return state;
}

/* Otherwise the `main` of one program would be taken for that of another. A name in parentheses is
 * Vigil's word for time that it could give to no process. */
bool has_several_programs(const struct profile *profile)
{
    string_id first = 0;

    ARRAY_EACH (sample, profile->samples) {
        const struct label *label = sample_label(profile, sample, "process");

        if (!label || *profile_text(profile, label->text) == '(')
            continue;
        if (first && label->text != first)
            return true;
        first = label->text;
    }
    return false;
}

/* Adds the child, with its kind still to be set, unless it is there. */
static uint32_t child_of(struct flame_tree *tree, struct map *children, uint32_t parent,
                         uint32_t name)
{
    const uint32_t known = (uint32_t)map_get(children, pair_key(parent, name));
    const uint32_t depth = tree->nodes.items[parent].depth + 1;

    if (known)
        return known;
    map_put(children, pair_key(parent, name), tree->nodes.count);
    ARRAY_PUSH(tree->nodes, (struct flame_node){parent, name, depth});
    return (uint32_t)tree->nodes.count - 1;
}

static uint32_t group_of(struct flame_tree *tree, struct map *children,
                         const struct profile *profile, const struct label *label)
{
    struct amount scratch;
    const char *value = label ? label_value(profile, label, &scratch) : "(none)";
    const uint32_t node = child_of(tree, children, 0, intern_text(&tree->names, value));

    tree->nodes.items[node].is_group = true;
    return node;
}

/* Calls that repeat those just above them go: a;b;a;b;c becomes a;b;c. So every function keeps its
 * self and total, and no call is made up. web/page/model/fold.mjs does the same. */
static void fold_recursion(frame_list *frames)
{
    struct frame *const end = frames->items + frames->count, *top = end;

    for (size_t i = frames->count; i--;) {
        *--top = frames->items[i];
        for (size_t cycle = 1; cycle <= MIN((size_t)(end - top) / 2, LONGEST_CYCLE); cycle++) {
            size_t same = 0;

            while (same < cycle && top[same].name == top[same + cycle].name)
                same++;
            if (same == cycle) {
                top += cycle;
                break;
            }
        }
    }
    frames->count = (size_t)(end - top);
    memmove(frames->items, top, frames->count * sizeof *top);
}

static void keep_own_code(frame_list *frames, const bool *is_own)
{
    size_t kept = 0;

    for (size_t i = 0; i < frames->count; i++)
        if (is_own[frames->items[i].name] ||
            (i + 1 < frames->count && is_own[frames->items[i + 1].name]))
            frames->items[kept++] = frames->items[i];
    frames->count = kept ? kept : frames->count;
}

static void add_profile(struct flame_tree *tree, struct map *children,
                        const struct profile *profile, const struct flame_options *options,
                        bool before)
{
    uint32_t *names = xcalloc(profile_string_count(profile), sizeof *names);
    bool *is_own = own_function_names(profile);
    const char *group = options->group;
    frame_list frames = {0};

    if (!group && !options->inverted && has_several_programs(profile))
        group = "process";

    ARRAY_EACH (function, profile->functions)
        names[function->name] = intern_text(&tree->names, profile_text(profile, function->name));
    ARRAY_EACH (sample, profile->samples) {
        const int64_t value =
            sample->values[before ? options->diff->before_column : options->column];
        uint32_t node = 0;

        tree->has_negatives |= value < 0;
        if (value <= 0)
            continue;
        if (group)
            node = group_of(tree, children, profile, sample_label(profile, sample, group));
        sample_frames(profile, sample, &frames);
        if (options->own_code)
            keep_own_code(&frames, is_own);
        if (options->folded && frames.count)
            fold_recursion(&frames);
        tree->too_deep |= frames.count > DEEPEST;
        for (uint32_t i = 0; i < MIN(frames.count, DEEPEST); i++) {
            const struct frame *frame = &frames.items[options->inverted ? i : frames.count - 1 - i];

            node = child_of(tree, children, node, names[frame->name]);
            tree->nodes.items[node].in_runtime = !is_own[frame->name];
        }
        *(before ? &tree->nodes.items[node].self_before : &tree->nodes.items[node].self) += value;
        if (options->by_state && !before)
            ARRAY_AT(tree->states, node)->of[state_of(profile, sample)] += value;
    }
    ARRAY_FREE(frames);
    free(is_own);
    free(names);
}

static void add_up(struct flame_tree *tree)
{
    for (size_t i = tree->nodes.count; i--;) {
        struct flame_node *node = &tree->nodes.items[i], *parent = &tree->nodes.items[node->parent];

        node->total += node->self;
        node->before += node->self_before;
        node->width += MAX(node->self, node->self_before);
        if (!i)
            break;
        parent->total += node->total;
        parent->before += node->before;
        parent->width += node->width;
        for (size_t state = 0; i < tree->states.count && state < STATE_COUNT; state++)
            tree->states.items[node->parent].of[state] += tree->states.items[i].of[state];
    }
}

/* Leaves in `shown` the nodes that are wide enough for the picture's data to fit the budget. */
static void prune(struct flame_tree *tree)
{
    const size_t node_bytes = tree->states.count ? BYTES_A_STATE_NODE : BYTES_A_NODE;
    int64_t *counted_at = xcalloc(tree->names.entries.count, sizeof *counted_at);
    size_t bytes = SIZE_MAX;

    for (uint32_t i = 0; i < tree->nodes.count; i++)
        ARRAY_PUSH(tree->shown, i);
    for (int64_t least = 1; bytes > BUDGET_BYTES; least += least / 4 + 1) {
        size_t kept = 0;

        bytes = 0;
        ARRAY_EACH (index, tree->shown) {
            const struct flame_node *node = &tree->nodes.items[*index];
            const size_t length = tree->names.entries.items[node->name].size;

            if (*index && node->width < least)
                continue;
            tree->shown.items[kept++] = *index;
            bytes += node_bytes;
            if (counted_at[node->name] != least)
                bytes += MIN(length, FLAME_NAME_COLUMNS);
            counted_at[node->name] = least;
        }
        tree->shown.count = kept;
        if (least > tree->nodes.items[0].width)
            break;
    }
    free(counted_at);
}

static int by_parent_narrowest_first(const void *left, const void *right, void *context)
{
    const struct flame_tree *tree = context;
    const struct flame_node *a = &tree->nodes.items[*(const uint32_t *)left];
    const struct flame_node *b = &tree->nodes.items[*(const uint32_t *)right];

    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    if (a->width != b->width)
        return COMPARE(a->width, b->width);
    return strcmp(interned_bytes(&tree->names, b->name), interned_bytes(&tree->names, a->name));
}

static void order_depth_first(struct flame_tree *tree)
{
    const size_t count = tree->shown.count;
    uint32_t *sorted =
        memcpy(xcalloc(count, sizeof *sorted), tree->shown.items, count * sizeof *sorted);
    ARRAY(uint32_t) pending = {0};
    struct map first_child = {0};

    qsort_r(sorted + 1, count - 1, sizeof *sorted, by_parent_narrowest_first, tree);
    for (size_t i = count; i-- > 1;)
        map_put(&first_child, tree->nodes.items[sorted[i]].parent, i);
    tree->shown.count = 0;
    ARRAY_PUSH(pending, 0);
    while (pending.count) {
        const uint32_t node = pending.items[--pending.count];

        ARRAY_PUSH(tree->shown, node);
        for (size_t i = map_get(&first_child, node);
             i && i < count && tree->nodes.items[sorted[i]].parent == node; i++)
            ARRAY_PUSH(pending, sorted[i]);
    }
    map_free(&first_child);
    ARRAY_FREE(pending);
    free(sorted);
}

void flame_tree_build(const struct profile *profile, const struct flame_options *options,
                      struct flame_tree *tree)
{
    struct map children = {0};

    *tree = (struct flame_tree){0};
    ARRAY_PUSH(tree->nodes, (struct flame_node){.name = intern_text(&tree->names, "all")});
    add_profile(tree, &children, profile, options, false);
    if (options->diff)
        add_profile(tree, &children, options->diff->before, options, true);
    if (options->by_state)
        (void)ARRAY_AT(tree->states, tree->nodes.count);
    map_free(&children);
    add_up(tree);
    prune(tree);
    order_depth_first(tree);
}

void flame_tree_free(struct flame_tree *tree)
{
    intern_free(&tree->names);
    ARRAY_FREE(tree->nodes);
    ARRAY_FREE(tree->states);
    ARRAY_FREE(tree->shown);
}
