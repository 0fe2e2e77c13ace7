/* A nested message is built in a buffer of its own, since its length comes before it. */
#include "profile/formats/pprof.h"

#include "profile/formats/gzip.h"
#include "profile/formats/pprof_fields.h"

struct encoder {
    const struct profile *profile;
    struct buffer file, entry, part;
};

static void put_number(struct buffer *out, int field, uint64_t value)
{
    if (!value)
        return;
    buffer_add_byte(out, field << 3 | WIRE_VARINT);
    buffer_add_varint(out, value);
}

static void put_bytes(struct buffer *out, int field, const void *bytes, size_t size)
{
    buffer_add_byte(out, field << 3 | WIRE_BYTES);
    buffer_add_varint(out, size);
    buffer_add(out, bytes, size);
}

/* Empties `message`. */
static void put_message(struct buffer *out, int field, struct buffer *message)
{
    put_bytes(out, field, message->bytes, message->size);
    message->size = 0;
}

static void put_type(struct encoder *e, int field, const struct value_type *type)
{
    put_number(&e->entry, TYPE_NAME, type->type);
    put_number(&e->entry, TYPE_UNIT, type->unit);
    put_message(&e->file, field, &e->entry);
}

static void put_sample(struct encoder *e, const struct sample *sample)
{
    for (uint32_t i = 0; i < sample->depth; i++)
        buffer_add_varint(&e->part, sample->stack[i] + 1);
    put_message(&e->entry, SAMPLE_LOCATION, &e->part);
    for (size_t i = 0; i < e->profile->type_count; i++)
        buffer_add_varint(&e->part, (uint64_t)sample->values[i]);
    put_message(&e->entry, SAMPLE_VALUE, &e->part);
    for (uint32_t i = 0; i < sample->label_count; i++) {
        put_number(&e->part, LABEL_KEY, sample->labels[i].key);
        put_number(&e->part, LABEL_TEXT, sample->labels[i].text);
        put_number(&e->part, LABEL_NUMBER, (uint64_t)sample->labels[i].number);
        put_number(&e->part, LABEL_UNIT, sample->labels[i].unit);
        put_message(&e->entry, SAMPLE_LABEL, &e->part);
    }
    put_message(&e->file, PPROF_SAMPLE, &e->entry);
}

/* A mapping claims to be symbolized unless one of its locations is not. The claim stops pprof from
 * looking for the binary. */
static void put_mappings(struct encoder *e)
{
    const struct profile *profile = e->profile;
    bool *unnamed = xcalloc(profile->mappings.count, sizeof *unnamed);

    ARRAY_EACH (location, profile->locations)
        if (location->mapping != PROFILE_NO_MAPPING && !location->line_count)
            unnamed[location->mapping] = true;
    for (size_t i = 0; i < profile->mappings.count; i++) {
        const struct mapping *mapping = &profile->mappings.items[i];

        put_number(&e->entry, MAPPING_ID, i + 1);
        put_number(&e->entry, MAPPING_START, mapping->start);
        put_number(&e->entry, MAPPING_LIMIT, mapping->limit);
        put_number(&e->entry, MAPPING_OFFSET, mapping->offset);
        put_number(&e->entry, MAPPING_FILE, mapping->file);
        put_number(&e->entry, MAPPING_BUILD_ID, mapping->build_id);
        for (int flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINED; flag++)
            put_number(&e->entry, flag, !unnamed[i]);
        put_message(&e->file, PPROF_MAPPING, &e->entry);
    }
    free(unnamed);
}

static void put_location(struct encoder *e, size_t index)
{
    const struct location *location = &e->profile->locations.items[index];

    put_number(&e->entry, LOCATION_ID, index + 1);
    if (location->mapping != PROFILE_NO_MAPPING)
        put_number(&e->entry, LOCATION_MAPPING, location->mapping + 1);
    put_number(&e->entry, LOCATION_ADDRESS, location->address);
    for (uint32_t i = 0; i < location->line_count; i++) {
        put_number(&e->part, LINE_FUNCTION, location->lines[i].function + 1);
        put_number(&e->part, LINE_NUMBER, location->lines[i].line);
        put_message(&e->entry, LOCATION_LINE, &e->part);
    }
    put_message(&e->file, PPROF_LOCATION, &e->entry);
}

static void put_function(struct encoder *e, size_t index)
{
    const struct function *function = &e->profile->functions.items[index];

    put_number(&e->entry, FUNCTION_ID, index + 1);
    put_number(&e->entry, FUNCTION_NAME, function->name);
    put_number(&e->entry, FUNCTION_SYSTEM_NAME, function->system_name);
    put_number(&e->entry, FUNCTION_FILE, function->file);
    put_number(&e->entry, FUNCTION_START_LINE, function->start_line);
    put_message(&e->file, PPROF_FUNCTION, &e->entry);
}

void pprof_encode(const struct profile *profile, struct buffer *gzipped)
{
    struct encoder e = {profile};

    for (size_t i = 0; i < profile->type_count; i++)
        put_type(&e, PPROF_SAMPLE_TYPE, &profile->types[i]);
    ARRAY_EACH (sample, profile->samples)
        put_sample(&e, sample);
    put_mappings(&e);
    for (size_t i = 0; i < profile->locations.count; i++)
        put_location(&e, i);
    for (size_t i = 0; i < profile->functions.count; i++)
        put_function(&e, i);
    for (string_id i = 0; i < profile_string_count(profile); i++)
        put_bytes(&e.file, PPROF_STRING, profile_text(profile, i),
                  strlen(profile_text(profile, i)));
    put_number(&e.file, PPROF_TIME, (uint64_t)profile->time);
    put_number(&e.file, PPROF_DURATION, (uint64_t)profile->duration);
    put_type(&e, PPROF_PERIOD_TYPE, &profile->period_type);
    put_number(&e.file, PPROF_PERIOD, (uint64_t)profile->period);
    ARRAY_EACH (comment, profile->comments)
        put_number(&e.file, PPROF_COMMENT, *comment);
    put_number(&e.file, PPROF_DEFAULT_TYPE, profile->default_type);
    gzip_compress(e.file.bytes, e.file.size, gzipped);
    buffer_free(&e.file);
    buffer_free(&e.entry);
    buffer_free(&e.part);
}
