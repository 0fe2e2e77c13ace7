/* What the text profiles have in common. Go's follow a stack's addresses with its labels and names:
 *
 *     FIGURES @ ADDRESSES
 *     # labels: {"KEY":"VALUE", "KEY":"VALUE"}
 *     #   ADDRESS   FUNCTION+0xOFFSET   FILE:LINE
 */
#include "profile/formats/legacy/legacy.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "profile/formats/limits.h"
#include "profile/formats/plain_text.h"

#define GO_FRAME "#\t0x"
#define GO_LABELS "# labels: {"

bool legacy_take(const char **at, char mark)
{
    *at += strspn(*at, " \t");
    return **at == mark && ++*at;
}

bool legacy_take_number(const char **at, int64_t *number)
{
    char *end;

    *at += strspn(*at, " \t");
    if (**at < '0' || **at > '9')
        return false;
    *number = strtoll(*at, &end, 10);
    *at = end;
    return true;
}

void legacy_text_open(struct legacy_text *reader, struct profile *profile, char *text,
                      struct file_notes *notes)
{
    char *map = strstr(text, "\nMAPPED_LIBRARIES:");

    if (!map)
        map = strstr(text, "\n--- Memory map: ---");
    *reader = (struct legacy_text){{profile}, text, .has_map = map};
    if (map)
        *map++ = '\0';
    if (map || (strstr(text, "0x") && !strstr(text, "\n" GO_FRAME)))
        legacy_map_read(&reader->map, map, notes);
}

const char *legacy_text_line(struct legacy_text *reader)
{
    const char *line = next_line(&reader->rest);

    reader->line += !!line;
    return line;
}

static bool is_in_allocator(const struct profile *profile, uint32_t location)
{
    const uint32_t mapping = profile->locations.items[location].mapping;

    if (mapping == PROFILE_NO_MAPPING)
        return false;

    const char *file = path_last_part(profile_text(profile, profile->mappings.items[mapping].file));

    return text_starts_with(file, "libjemalloc") || text_starts_with(file, "libtcmalloc");
}

/* Of Go's escapes, only those of a quote and a backslash are undone. */
static bool take_quoted(struct profile *profile, const char **at, string_id *id)
{
    struct buffer text = {0};

    if (!legacy_take(at, '"'))
        return false;
    for (; **at && **at != '"'; ++*at) {
        *at += **at == '\\' && ((*at)[1] == '"' || (*at)[1] == '\\');
        buffer_add_byte(&text, **at);
    }
    *id = profile_string(profile, buffer_text(&text));
    buffer_free(&text);
    return legacy_take(at, '"');
}

static void take_labels(struct legacy_text *reader, const char *at)
{
    struct profile *profile = reader->map.profile;

    for (struct label label = {0};
         reader->labels.count < LIMIT_LABELS && take_quoted(profile, &at, &label.key) &&
         legacy_take(&at, ':') && take_quoted(profile, &at, &label.text);
         legacy_take(&at, ','))
        ARRAY_PUSH(reader->labels, label);
}

static void take_named_frame(struct legacy_text *reader, const char *text)
{
    struct profile *profile = reader->map.profile;
    struct location location = {.mapping = PROFILE_NO_MAPPING};
    struct line line;
    char *name;

    location.address = strtoull(text + 1, &name, 16);
    name += strspn(name, "\t");

    const char *end = strchrnul(name, '\t'), *plus = memrchr(name, '+', (size_t)(end - name));
    const char *file = end + strspn(end, "\t"), *colon = strrchr(file, ':');

    if (plus && colon) {
        const struct function function = {
            profile_string_sized(profile, name, (size_t)(plus - name)), 0,
            profile_string_sized(profile, file, (size_t)(colon - file))};

        line = (struct line){profile_add_function(profile, &function),
                             (uint32_t)strtoul(colon + 1, NULL, 10)};
        location.lines = &line;
        location.line_count = 1;
    }
    if (location.address)
        ARRAY_PUSH(reader->stack, profile_add_location(profile, &location));
}

static bool comes_next(const struct legacy_text *reader, const char *start)
{
    return reader->rest && text_starts_with(reader->rest, start);
}

bool legacy_text_stack(struct legacy_text *reader, const char *at)
{
    reader->stack.count = reader->labels.count = 0;
    if (!legacy_take(&at, '@'))
        return false;
    if (comes_next(reader, GO_LABELS))
        take_labels(reader, legacy_text_line(reader) + strlen(GO_LABELS));
    if (comes_next(reader, GO_FRAME)) {
        while (comes_next(reader, GO_FRAME) && reader->stack.count < LIMIT_DEPTH)
            take_named_frame(reader, legacy_text_line(reader));
        return !comes_next(reader, GO_FRAME);
    }
    for (char *end; *at && reader->stack.count < LIMIT_DEPTH; at = end) {
        const uint64_t address = strtoull(at, &end, 16);

        if (end == at)
            return false;

        const uint32_t location = legacy_map_locate(&reader->map, address - 1);

        if (reader->stack.count || !*end || !is_in_allocator(reader->map.profile, location))
            ARRAY_PUSH(reader->stack, location);
    }
    return !*at;
}

void legacy_text_add(struct legacy_text *reader, int64_t *values)
{
    profile_add_sample(reader->map.profile,
                       &(struct sample){reader->stack.items, reader->labels.items, values,
                                        (uint32_t)reader->stack.count,
                                        (uint32_t)reader->labels.count});
}

bool legacy_text_close(struct legacy_text *reader, bool is_valid, const char *kind,
                       struct error *error)
{
    legacy_map_free(&reader->map);
    ARRAY_FREE(reader->stack);
    ARRAY_FREE(reader->labels);
    if (!reader->has_map && (!reader->rest || (!is_valid && !*reader->rest)))
        return FAIL(error, "it is cut short: the program was killed while it wrote, or the disk "
                           "was full");
    return is_valid ||
           FAIL(error,
                "line %zu is not part of a %s profile, or is over the limit of 65,536 frames",
                reader->line, kind);
}
