/* A file's tables come in any order and refer to each other, so it is read in passes: strings,
 * then mappings and functions, then locations, then samples. The first problem ends the reading. */
#include "profile/formats/pprof.h"

#include "base/file.h"
#include "base/map.h"
#include "base/text/escape.h"
#include "profile/formats/formats.h"
#include "profile/formats/gzip.h"
#include "profile/formats/limits.h"
#include "profile/formats/pprof_fields.h"

struct field {
    uint64_t number, value;
    struct cursor bytes;
    bool has_bytes;
};

struct decoder {
    struct profile *profile;
    const char *problem;
    string_id drop_frames, keep_frames;
    ARRAY(string_id) strings;
    struct map mappings, functions, locations; /* the file's id to our index plus 1 */
    size_t entries[PPROF_FIELDS], frames;
    ARRAY(uint64_t) numbers;
    ARRAY(uint32_t) stack;
    ARRAY(struct line) lines;
    ARRAY(struct label) labels;
};

static bool require(struct decoder *d, bool holds, const char *problem)
{
    if (!holds && !d->problem)
        d->problem = problem;
    return !d->problem;
}

static bool next_field(struct decoder *d, struct cursor *message, struct field *field)
{
    if (d->problem || !cursor_left(message))
        return false;

    const uint64_t tag = cursor_varint(message), wire = tag & 7;

    *field = (struct field){.number = tag >> 3, .has_bytes = wire == WIRE_BYTES};
    if (wire == WIRE_VARINT) {
        field->value = cursor_varint(message);
    } else if (wire == WIRE_BYTES) {
        const uint64_t size = cursor_varint(message);
        const void *bytes = cursor_bytes(message, size);

        field->bytes = cursor_over(bytes, bytes ? size : 0);
    } else if (require(d, wire == WIRE_64_BITS || wire == WIRE_32_BITS, "a field has no type")) {
        cursor_bytes(message, wire == WIRE_64_BITS ? 8 : 4);
    }
    require(d, !message->failed, "it ends in the middle of a field, as a file cut short does");
    return require(d, field->number, "a field has no number");
}

/* The numeric fields of a message, by field number. */
struct numbers {
    uint64_t of[MAPPING_BUILD_ID + 1];
};

static struct numbers read_numbers(struct decoder *d, struct cursor message)
{
    struct numbers numbers = {0};

    for (struct field field; next_field(d, &message, &field);)
        if (field.number < COUNT(numbers.of))
            numbers.of[field.number] = field.value;
    return numbers;
}

/* Adds a repeated field's numbers, packed or not, to `d->numbers`. */
static void read_repeated(struct decoder *d, struct field *field)
{
    if (!field->has_bytes)
        ARRAY_PUSH(d->numbers, field->value);
    while (cursor_left(&field->bytes) && d->numbers.count <= LIMIT_DEPTH)
        ARRAY_PUSH(d->numbers, cursor_varint(&field->bytes));
    require(d, !field->bytes.failed, "a list of numbers is cut short");
    require(d, d->numbers.count <= LIMIT_DEPTH, "a list is over the limit of 65,536 entries");
}

static string_id string_at(struct decoder *d, uint64_t index)
{
    if (index < d->strings.count)
        return d->strings.items[index];
    require(d, false, "it lacks a string that it refers to, as a file cut short does");
    return 0;
}

static void define(struct decoder *d, struct map *ids, uint64_t id, uint32_t index)
{
    require(d, id && !map_put(ids, id, index + 1), "an id is zero or is used twice");
}

static uint32_t look_up(struct decoder *d, const struct map *ids, uint64_t id)
{
    const uint64_t found = map_get(ids, id);

    require(d, found, "it lacks a location or function that it refers to");
    return (uint32_t)found - 1;
}

static uint32_t line_number(uint64_t value)
{
    return value <= INT32_MAX ? (uint32_t)value : 0;
}

static void read_string(struct decoder *d, struct field *field)
{
    if (field->number < PPROF_FIELDS)
        require(d, ++d->entries[field->number] <= LIMIT_TABLE_ENTRIES,
                "a table is over the limit of 16 million entries");
    if (field->number == PPROF_STRING)
        ARRAY_PUSH(d->strings, profile_string_sized(d->profile, (const char *)field->bytes.at,
                                                    cursor_left(&field->bytes)));
}

static struct value_type read_type(struct decoder *d, struct cursor message)
{
    const struct numbers n = read_numbers(d, message);

    return (struct value_type){string_at(d, n.of[TYPE_NAME]), string_at(d, n.of[TYPE_UNIT])};
}

static void read_mapping(struct decoder *d, struct cursor message)
{
    const struct numbers n = read_numbers(d, message);
    const struct mapping mapping = {n.of[MAPPING_START], n.of[MAPPING_LIMIT], n.of[MAPPING_OFFSET],
                                    string_at(d, n.of[MAPPING_FILE]),
                                    string_at(d, n.of[MAPPING_BUILD_ID])};

    define(d, &d->mappings, n.of[MAPPING_ID], profile_add_mapping(d->profile, &mapping));
    require(d, d->mappings.count <= LIMIT_MAPPINGS, "it is over the limit of 65,536 mappings");
}

static void read_function(struct decoder *d, struct cursor message)
{
    const struct numbers n = read_numbers(d, message);
    struct function function = {
        string_at(d, n.of[FUNCTION_NAME]), string_at(d, n.of[FUNCTION_SYSTEM_NAME]),
        string_at(d, n.of[FUNCTION_FILE]), line_number(n.of[FUNCTION_START_LINE])};

    if (!function.name)
        function.name = function.system_name;
    define(d, &d->functions, n.of[FUNCTION_ID], profile_add_function(d->profile, &function));
}

/* Everything that refers only to strings. */
static void read_header(struct decoder *d, struct field *field)
{
    struct profile *profile = d->profile;

    switch (field->number) {
    case PPROF_SAMPLE_TYPE:
        if (require(d, profile->type_count < PROFILE_MAX_TYPES,
                    "it is over the limit of 8 sample types"))
            profile->types[profile->type_count++] = read_type(d, field->bytes);
        break;
    case PPROF_MAPPING:
        read_mapping(d, field->bytes);
        break;
    case PPROF_FUNCTION:
        read_function(d, field->bytes);
        break;
    case PPROF_DROP_FRAMES:
        d->drop_frames = string_at(d, field->value);
        break;
    case PPROF_KEEP_FRAMES:
        d->keep_frames = string_at(d, field->value);
        break;
    case PPROF_TIME:
        profile->time = (int64_t)field->value;
        break;
    case PPROF_DURATION:
        profile->duration = MAX((int64_t)field->value, 0);
        break;
    case PPROF_PERIOD_TYPE:
        profile->period_type = read_type(d, field->bytes);
        break;
    case PPROF_PERIOD:
        profile->period = MAX((int64_t)field->value, 0);
        break;
    case PPROF_COMMENT:
        d->numbers.count = 0;
        read_repeated(d, field);
        ARRAY_EACH (index, d->numbers)
            ARRAY_PUSH(profile->comments, string_at(d, *index));
        require(d, profile->comments.count <= LIMIT_DEPTH, "it has over 65,536 comments");
        break;
    case PPROF_DEFAULT_TYPE:
        profile->default_type = string_at(d, field->value);
        break;
    default:
        break;
    }
}

static void read_location(struct decoder *d, struct field *entry)
{
    if (entry->number != PPROF_LOCATION)
        return;

    const struct numbers n = read_numbers(d, entry->bytes);

    d->lines.count = 0;
    for (struct field field; next_field(d, &entry->bytes, &field);)
        if (field.number == LOCATION_LINE) {
            const struct numbers line = read_numbers(d, field.bytes);

            ARRAY_PUSH(d->lines, (struct line){look_up(d, &d->functions, line.of[LINE_FUNCTION]),
                                               line_number(line.of[LINE_NUMBER])});
            require(d, d->lines.count <= LIMIT_DEPTH, "a location has over 65,536 inlined frames");
        }

    const uint64_t mapping = map_get(&d->mappings, n.of[LOCATION_MAPPING]);
    const struct location location = {n.of[LOCATION_ADDRESS],
                                      mapping ? (uint32_t)mapping - 1 : PROFILE_NO_MAPPING,
                                      (uint32_t)d->lines.count, d->lines.items};

    define(d, &d->locations, n.of[LOCATION_ID], profile_add_location(d->profile, &location));
}

static void read_label(struct decoder *d, struct cursor message)
{
    const struct numbers n = read_numbers(d, message);

    ARRAY_PUSH(d->labels,
               (struct label){string_at(d, n.of[LABEL_KEY]), string_at(d, n.of[LABEL_TEXT]),
                              string_at(d, n.of[LABEL_UNIT]), (int64_t)n.of[LABEL_NUMBER]});
    require(d, d->labels.count <= LIMIT_LABELS, "a sample is over the limit of 256 labels");
}

static void read_sample(struct decoder *d, struct field *entry)
{
    int64_t values[PROFILE_MAX_TYPES] = {0};
    size_t value_count = 0, frames = 0;

    if (entry->number != PPROF_SAMPLE)
        return;
    d->stack.count = d->labels.count = 0;
    for (struct field field; next_field(d, &entry->bytes, &field);) {
        d->numbers.count = 0;
        if (field.number == SAMPLE_LABEL)
            read_label(d, field.bytes);
        else if (field.number == SAMPLE_LOCATION || field.number == SAMPLE_VALUE)
            read_repeated(d, &field);
        ARRAY_EACH (number, d->numbers) {
            if (field.number == SAMPLE_VALUE) {
                values[value_count++ % PROFILE_MAX_TYPES] = (int64_t)*number;
                continue;
            }

            const uint32_t location = look_up(d, &d->locations, *number);

            if (d->problem)
                return;
            ARRAY_PUSH(d->stack, location);
            frames += MAX(d->profile->locations.items[location].line_count, 1);
        }
        require(d, frames <= LIMIT_DEPTH, "a stack is over the limit of 65,536 frames");
    }
    d->frames += frames;
    require(d, d->frames <= LIMIT_FRAMES, "it is over the limit of 536 million frames");
    if (require(d, value_count == d->profile->type_count,
                "a sample does not have one value for each sample type"))
        profile_add_sample(d->profile,
                           &(struct sample){d->stack.items, d->labels.items, values,
                                            (uint32_t)d->stack.count, (uint32_t)d->labels.count});
}

static void read_pass(struct decoder *d, struct cursor file,
                      void (*read)(struct decoder *, struct field *))
{
    for (struct field field; next_field(d, &file, &field);)
        read(d, &field);
}

struct profile *pprof_read(const void *bytes, size_t size, struct file_notes *notes,
                           struct error *error)
{
    const struct cursor file = cursor_over(bytes, size);
    struct decoder d = {profile_new()};

    read_pass(&d, file, read_string);
    require(&d, d.entries[PPROF_TIME] < 2 && d.entries[PPROF_PERIOD_TYPE] < 2,
            "it is several profiles joined; use `vigil merge`, not cat");
    require(&d, !string_at(&d, 0), "its first string is not empty");
    read_pass(&d, file, read_header);
    require(&d, d.profile->type_count, "it has no sample types");
    read_pass(&d, file, read_location);
    read_pass(&d, file, read_sample);
    require(&d, profile_sums_fit(d.profile), "its values are absurd: they add up to over 2^62");
    ARRAY_FREE(d.strings);
    ARRAY_FREE(d.numbers);
    ARRAY_FREE(d.stack);
    ARRAY_FREE(d.lines);
    ARRAY_FREE(d.labels);
    map_free(&d.mappings);
    map_free(&d.functions);
    map_free(&d.locations);
    if (!d.problem && notes) {
        notes->drop_frames = xstrdup(profile_text(d.profile, d.drop_frames));
        notes->keep_frames = xstrdup(profile_text(d.profile, d.keep_frames));
    }
    if (!d.problem)
        return d.profile;
    error_set(error, "not a usable pprof file: %s", d.problem);
    profile_free(d.profile);
    return NULL;
}

struct profile *pprof_decode(const void *bytes, size_t size, struct error *error)
{
    struct buffer plain = {0};
    struct profile *profile = NULL;

    if (!is_gzip(bytes, size))
        return pprof_read(bytes, size, NULL, error);
    if (gzip_expand(bytes, size, &plain, error))
        profile = pprof_read(plain.bytes, plain.size, NULL, error);
    buffer_free(&plain);
    return profile;
}

bool is_profile_by_vigil(const char *path)
{
    struct buffer packed = {0}, plain = {0};
    struct error ignored;
    struct profile *profile = file_type(path) == S_IFREG &&
                                      file_read(path, LIMIT_FILE_BYTES, &packed, NULL) &&
                                      gzip_expand(packed.bytes, packed.size, &plain, NULL)
                                  ? pprof_decode(plain.bytes, plain.size, &ignored)
                                  : NULL;
    const bool is =
        profile && profile->comments.count &&
        text_starts_with(profile_text(profile, profile->comments.items[0]), "Command: ");

    profile_free(profile);
    buffer_free(&packed);
    buffer_free(&plain);
    return is;
}
