#include "profile/copy.h"

string_id copy_string(struct profile_copier *copier, string_id id)
{
    uint32_t *known = ARRAY_AT(copier->strings, id);

    if (!*known)
        *known = 1 + profile_string(copier->to, profile_text(copier->from, id));
    return *known - 1;
}

static bool same_code(const struct mapping *a, const struct mapping *b)
{
    if (!a->build_id && !a->file && a->start != b->start)
        return false;
    return a->build_id == b->build_id && (a->build_id || a->file == b->file) &&
           a->offset == b->offset && a->limit - a->start == b->limit - b->start;
}

/* Processes load the same code at different addresses. It becomes one mapping, or else every
 * process would bring its own locations and stacks. */
static uint32_t copy_mapping(struct profile_copier *copier, uint32_t id)
{
    uint32_t *known = ARRAY_AT(copier->mappings, id);

    if (*known)
        return *known - 1;

    struct mapping mapping = copier->from->mappings.items[id];
    const struct profile *to = copier->to;
    uint32_t found = 0;

    mapping.file = copy_string(copier, mapping.file);
    mapping.build_id = copy_string(copier, mapping.build_id);
    while (found < to->mappings.count && !same_code(&to->mappings.items[found], &mapping))
        found++;
    if (found == to->mappings.count)
        profile_add_mapping(copier->to, &mapping);
    *ARRAY_AT(copier->shifts, id) = to->mappings.items[found].start - mapping.start;
    *known = found + 1;
    return found;
}

static uint32_t copy_function(struct profile_copier *copier, uint32_t id)
{
    uint32_t *known = ARRAY_AT(copier->functions, id);

    if (!*known) {
        struct function function = copier->from->functions.items[id];

        function.name = copy_string(copier, function.name);
        function.system_name = copy_string(copier, function.system_name);
        function.file = copy_string(copier, function.file);
        *known = 1 + profile_add_function(copier->to, &function);
    }
    return *known - 1;
}

static uint32_t copy_location(struct profile_copier *copier, uint32_t id)
{
    uint32_t *known = ARRAY_AT(copier->locations, id);

    if (*known)
        return *known - 1;

    const struct location *old = &copier->from->locations.items[id];
    struct location location = *old;
    struct line *lines = xcalloc(old->line_count, sizeof *lines);

    for (uint32_t i = 0; i < old->line_count; i++)
        lines[i] = (struct line){copy_function(copier, old->lines[i].function), old->lines[i].line};
    location.lines = lines;
    if (old->mapping != PROFILE_NO_MAPPING) {
        location.mapping = copy_mapping(copier, old->mapping);
        location.address += old->address ? *ARRAY_AT(copier->shifts, old->mapping) : 0;
    }
    *known = 1 + profile_add_location(copier->to, &location);
    free(lines);
    return *known - 1;
}

void copier_map_location(struct profile_copier *copier, uint32_t from, uint32_t to)
{
    *ARRAY_AT(copier->locations, from) = to + 1;
}

void copy_sample(struct profile_copier *copier, const struct sample *sample)
{
    struct sample copy = *sample;

    ARRAY_RESERVE(copier->stack, sample->depth);
    ARRAY_RESERVE(copier->labels, sample->label_count);
    for (uint32_t i = 0; i < sample->depth; i++)
        copier->stack.items[i] = copy_location(copier, sample->stack[i]);
    for (uint32_t i = 0; i < sample->label_count; i++) {
        struct label label = sample->labels[i];

        label.key = copy_string(copier, label.key);
        label.text = copy_string(copier, label.text);
        label.unit = copy_string(copier, label.unit);
        copier->labels.items[i] = label;
    }
    copy.stack = copier->stack.items;
    copy.labels = copier->labels.items;
    profile_add_sample(copier->to, &copy);
}

void copier_free(struct profile_copier *copier)
{
    ARRAY_FREE(copier->strings);
    ARRAY_FREE(copier->mappings);
    ARRAY_FREE(copier->functions);
    ARRAY_FREE(copier->locations);
    ARRAY_FREE(copier->shifts);
    ARRAY_FREE(copier->stack);
    ARRAY_FREE(copier->labels);
}

struct profile *profile_empty_like(const struct profile *from)
{
    struct profile *to = profile_new();
    struct profile_copier copier = {from, to};

    for (size_t i = 0; i < from->type_count; i++)
        profile_add_type(to, profile_text(from, from->types[i].type),
                         profile_text(from, from->types[i].unit));
    to->period_type.type = copy_string(&copier, from->period_type.type);
    to->period_type.unit = copy_string(&copier, from->period_type.unit);
    to->default_type = copy_string(&copier, from->default_type);
    to->period = from->period;
    to->time = from->time;
    to->duration = from->duration;
    ARRAY_EACH (comment, from->comments)
        ARRAY_PUSH(to->comments, copy_string(&copier, *comment));
    if (from->mappings.count)
        copy_mapping(&copier, 0);
    copier_free(&copier);
    return to;
}
