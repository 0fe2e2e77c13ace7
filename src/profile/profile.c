/* Each table has an intern table beside it whose numbers are its indexes. An entry's key is its
 * content, so lines, stacks and labels are stored once, in their keys. */
#include "profile/profile.h"

#include "base/intern.h"
#include "base/text/escape.h"
#include "recording/record.h"

struct profile_index {
    struct intern_table strings, mappings, functions, locations, samples;
    struct arena arena;
    struct buffer key;
};

struct profile *profile_new(void)
{
    struct profile *profile = NEW(struct profile);

    profile->index = NEW(struct profile_index);
    profile_string(profile, "");
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    intern_free(&profile->index->strings);
    intern_free(&profile->index->mappings);
    intern_free(&profile->index->functions);
    intern_free(&profile->index->locations);
    intern_free(&profile->index->samples);
    arena_free(&profile->index->arena);
    buffer_free(&profile->index->key);
    free(profile->index);
    ARRAY_FREE(profile->comments);
    ARRAY_FREE(profile->mappings);
    ARRAY_FREE(profile->functions);
    ARRAY_FREE(profile->locations);
    ARRAY_FREE(profile->samples);
    free(profile);
}

static struct buffer *empty_key(struct profile *profile)
{
    profile->index->key.size = 0;
    return &profile->index->key;
}

string_id profile_string_sized(struct profile *profile, const char *bytes, size_t size)
{
    if (text_is_utf8(bytes, size))
        return intern(&profile->index->strings, bytes, size);

    struct buffer *repaired = empty_key(profile);

    text_add_repaired(repaired, bytes, size);
    return intern(&profile->index->strings, repaired->bytes, repaired->size);
}

string_id profile_string(struct profile *profile, const char *text)
{
    return profile_string_sized(profile, text, strlen(text));
}

string_id profile_find_string(const struct profile *profile, const char *text)
{
    struct buffer repaired = {0};
    string_id id = 0;

    text_add_repaired(&repaired, text, strlen(text));
    intern_find(&profile->index->strings, buffer_text(&repaired), repaired.size, &id);
    buffer_free(&repaired);
    return id;
}

const char *profile_text(const struct profile *profile, string_id id)
{
    return interned_bytes(&profile->index->strings, id);
}

size_t profile_string_count(const struct profile *profile)
{
    return profile->index->strings.entries.count;
}

void profile_add_type(struct profile *profile, const char *type, const char *unit)
{
    if (profile->type_count == PROFILE_MAX_TYPES)
        abort();
    profile->types[profile->type_count].type = profile_string(profile, type);
    profile->types[profile->type_count++].unit = profile_string(profile, unit);
}

uint32_t profile_add_mapping(struct profile *profile, const struct mapping *mapping)
{
    const uint32_t id = intern(&profile->index->mappings, mapping, sizeof *mapping);

    if (id == profile->mappings.count)
        ARRAY_PUSH(profile->mappings, *mapping);
    return id;
}

uint32_t profile_add_function(struct profile *profile, const struct function *function)
{
    const uint32_t id = intern(&profile->index->functions, function, sizeof *function);

    if (id == profile->functions.count)
        ARRAY_PUSH(profile->functions, *function);
    return id;
}

uint32_t profile_add_location(struct profile *profile, const struct location *location)
{
    struct buffer *key = empty_key(profile);
    struct location copy = *location;

    buffer_add(key, copy.lines, copy.line_count * sizeof *copy.lines);
    buffer_add(key, &copy.address, sizeof copy.address);
    buffer_add(key, &copy.mapping, sizeof copy.mapping);

    const uint32_t id = intern(&profile->index->locations, key->bytes, key->size);

    if (id == profile->locations.count) {
        copy.lines = interned_bytes(&profile->index->locations, id);
        ARRAY_PUSH(profile->locations, copy);
    }
    return id;
}

uint32_t profile_add_named_location(struct profile *profile, const char *name)
{
    const struct function function = {.name = profile_string(profile, name)};
    const struct line line = {.function = profile_add_function(profile, &function)};

    return profile_add_location(
        profile,
        &(struct location){.mapping = PROFILE_NO_MAPPING, .line_count = 1, .lines = &line});
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct line *lines,
                       uint32_t count)
{
    struct location *place = &profile->locations.items[location];

    place->lines = arena_copy(&profile->index->arena, lines, count * sizeof *lines);
    place->line_count = count;
}

void profile_name_empty_stacks(struct profile *profile)
{
    ARRAY_EACH (sample, profile->samples)
        if (!sample->depth) {
            const uint32_t location = profile_add_named_location(profile, "[no stack]");

            sample->stack = arena_copy(&profile->index->arena, &location, sizeof location);
            sample->depth = 1;
        }
}

/* In order of key and with zeroed padding, so that equal sets of labels are equal bytes. */
static void add_labels(struct buffer *key, const struct sample *sample)
{
    const size_t size = sample->label_count * sizeof(struct label);
    struct label *sorted = memset(buffer_reserve(key, size), 0, size);

    for (uint32_t i = 0; i < sample->label_count; i++) {
        const struct label *label = &sample->labels[i];
        uint32_t at = i;

        while (at > 0 && sorted[at - 1].key > label->key)
            at--;
        memmove(&sorted[at + 1], &sorted[at], (i - at) * sizeof *sorted);
        sorted[at].key = label->key;
        sorted[at].text = label->text;
        sorted[at].unit = label->unit;
        sorted[at].number = label->number;
    }
    key->size += size;
}

uint32_t profile_add_sample(struct profile *profile, const struct sample *sample)
{
    struct buffer *key = empty_key(profile);

    add_labels(key, sample);
    buffer_add(key, sample->stack, sample->depth * sizeof *sample->stack);
    buffer_add(key, &sample->depth, sizeof sample->depth);

    const uint32_t id = intern(&profile->index->samples, key->bytes, key->size);
    const int64_t *added = sample->values;

    if (id == profile->samples.count) {
        struct sample copy = *sample;

        copy.labels = interned_bytes(&profile->index->samples, id);
        copy.stack = (const uint32_t *)(copy.labels + copy.label_count);
        copy.values = arena_alloc(&profile->index->arena, profile->type_count * sizeof(int64_t));
        ARRAY_PUSH(profile->samples, copy);
    }

    int64_t *values = profile->samples.items[id].values;

    for (size_t i = 0; i < profile->type_count; i++)
        if (__builtin_add_overflow(values[i], added[i], &values[i]))
            values[i] = INT64_MAX;
    return id;
}

int profile_find_column(const struct profile *profile, const char *type)
{
    for (size_t i = 0; i < profile->type_count; i++)
        if (strcmp(profile_text(profile, profile->types[i].type), type) == 0)
            return (int)i;
    return -1;
}

size_t profile_default_column(const struct profile *profile)
{
    for (size_t i = 0; profile->default_type && i < profile->type_count; i++)
        if (profile->types[i].type == profile->default_type)
            return i;
    return profile->type_count ? profile->type_count - 1 : 0;
}

int64_t profile_total(const struct profile *profile, size_t column)
{
    uint64_t total = 0;

    ARRAY_EACH (sample, profile->samples)
        total += (uint64_t)sample->values[column];
    return (int64_t)total;
}

bool profile_sums_fit(const struct profile *profile)
{
    for (size_t column = 0; column < profile->type_count; column++) {
        __int128 sum = 0;

        ARRAY_EACH (sample, profile->samples) {
            const __int128 value = sample->values[column];

            sum += value < 0 ? -value : value;
        }
        if (sum >> 62)
            return false;
    }
    return true;
}

const struct label *sample_label(const struct profile *profile, const struct sample *sample,
                                 const char *key)
{
    for (uint32_t i = 0; i < sample->label_count; i++) {
        const char *text = profile_text(profile, sample->labels[i].key);

        if (*text == *key && strcmp(text, key) == 0)
            return &sample->labels[i];
    }
    return NULL;
}

void sample_frames(const struct profile *profile, const struct sample *sample, frame_list *frames)
{
    size_t count = 0;

    for (uint32_t i = 0; i < sample->depth; i++) {
        const struct location *location = &profile->locations.items[sample->stack[i]];
        struct frame *items = ARRAY_RESERVE(*frames, count + location->line_count);

        for (uint32_t j = 0; j < location->line_count; j++) {
            const struct line *line = &location->lines[j];
            const struct function *function = &profile->functions.items[line->function];

            items[count++] = (struct frame){function->name, function->file, line->line,
                                            sample->stack[i], j + 1 < location->line_count};
        }
    }
    frames->count = count;
}

bool is_admission(const char *name)
{
    static const char *const admissions[] = {
        FRAME_KERNEL,      FRAME_UNSAMPLED,     FRAME_LOST,
        FRAME_TRUNCATED,   FRAME_PROCESS_START, FRAME_PROCESS_EXIT,
        FRAME_THREAD_EXIT, FRAME_UNKNOWN,       FRAME_UNKNOWN_PYTHON};

    for (size_t i = 0; *name == '[' && i < COUNT(admissions); i++)
        if (strcmp(name, admissions[i]) == 0)
            return true;
    return false;
}
