/* The heap dumps of gperftools and jemalloc differ only in their order:
 *
 *     heap profile: TOTALS @ KIND          heap_v2/RATE
 *     FIGURES @ ADDRESSES                    t*: TOTALS
 *                                          @ ADDRESSES
 *                                            t*: FIGURES
 *
 * Figures are "OBJECTS: BYTES [OBJECTS: BYTES]", in use and then allocated. Where the writer
 * sampled with a mean gap of RATE bytes, it saw an object of size S with probability 1 -
 * exp(-S/RATE), and the figures are divided by that. */
#include "profile/formats/legacy.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "profile/formats/limits.h"
#include "profile/formats/plain_text.h"

#include <math.h>

#define GPERFTOOLS "heap profile:"
#define JEMALLOC "heap_v2/"
#define LARGEST_FIGURE 0x1p62

struct usage {
    int64_t objects, bytes;
};

struct figures {
    struct usage live, allocated;
};

struct reader {
    struct legacy_map map;
    struct figures totals;
    int64_t rate;
    bool exact, growth;
    ARRAY(uint32_t) stack;
};

bool is_legacy_heap(const char *text)
{
    text += strspn(text, " \t\n");
    return text_starts_with(text, GPERFTOOLS) || text_starts_with(text, JEMALLOC);
}

static bool take(const char **at, char mark)
{
    *at += strspn(*at, " \t");
    return **at == mark && ++*at;
}

/* A number too large to hold reads as INT64_MAX, which the check of the sums then refuses. */
static bool take_number(const char **at, int64_t *number)
{
    char *end;

    *at += strspn(*at, " \t");
    if (**at < '0' || **at > '9')
        return false;
    *number = strtoll(*at, &end, 10);
    *at = end;
    return true;
}

static bool take_usage(const char **at, struct usage *usage)
{
    return take_number(at, &usage->objects) && take(at, ':') && take_number(at, &usage->bytes);
}

static bool take_figures(const char **at, struct figures *figures)
{
    return take_usage(at, &figures->live) && take(at, '[') && take_usage(at, &figures->allocated) &&
           take(at, ']');
}

static bool is_in_allocator(const struct profile *profile, uint32_t location)
{
    const uint32_t mapping = profile->locations.items[location].mapping;

    if (mapping == PROFILE_NO_MAPPING)
        return false;

    const char *file = path_last_part(profile_text(profile, profile->mappings.items[mapping].file));

    return text_starts_with(file, "libjemalloc") || text_starts_with(file, "libtcmalloc");
}

/* Leaves out the allocator's own frames, so that its caller is the leaf. */
static bool take_stack(struct reader *reader, const char *at)
{
    reader->stack.count = 0;
    if (!take(&at, '@'))
        return false;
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

static struct usage unsample(struct usage usage, int64_t rate)
{
    if (rate <= 1 || !usage.objects || !usage.bytes)
        return usage;

    const double chance = -expm1(-(double)usage.bytes / (double)usage.objects / (double)rate);

    return (struct usage){(int64_t)MIN((double)usage.objects / chance, LARGEST_FIGURE),
                          (int64_t)MIN((double)usage.bytes / chance, LARGEST_FIGURE)};
}

static void add_sample(struct reader *reader, const struct figures *figures)
{
    const struct usage allocated = unsample(figures->allocated, reader->rate);
    const struct usage live = unsample(figures->live, reader->rate);
    int64_t values[] = {allocated.objects, allocated.bytes, live.objects, live.bytes};
    struct profile *profile = reader->map.profile;

    profile_add_sample(profile, &(struct sample){reader->stack.items,
                                                 .values = values + 4 - profile->type_count,
                                                 .depth = (uint32_t)reader->stack.count});
}

static bool read_kind(struct reader *reader, const char *kind)
{
    const char *rate = strchr(kind, '/');

    reader->exact = strcmp(kind, "heapprofile") == 0;
    reader->growth = text_starts_with(kind, "growth") || text_starts_with(kind, "fragmentation");
    if (!rate)
        return reader->exact || reader->growth;
    rate++;
    if (!text_starts_with(kind, "heap") || !take_number(&rate, &reader->rate))
        return false;
    if (text_starts_with(kind, "heap/"))
        reader->rate /= 2;
    return true;
}

static bool read_header(struct reader *reader, char **text, size_t *number)
{
    const char *line;

    while (++*number, (line = next_line(text)) && !*line)
        continue;
    if (line && text_starts_with(line, GPERFTOOLS)) {
        line += strlen(GPERFTOOLS);
        return take_figures(&line, &reader->totals) && take(&line, '@') &&
               read_kind(reader, line + strspn(line, " \t"));
    }
    if (!line || !read_kind(reader, line))
        return false;
    ++*number;
    line = next_line(text);
    return line && take(&line, 't') && take(&line, '*') && take(&line, ':') &&
           take_figures(&line, &reader->totals);
}

/* Writers that do not count what was freed leave zeros, or repeat what is in use. */
static void add_types(const struct reader *reader)
{
    struct profile *profile = reader->map.profile;
    const struct figures *totals = &reader->totals;

    if (reader->exact || (!reader->growth && totals->allocated.bytes > totals->live.bytes)) {
        profile_add_type(profile, "alloc_objects", "count");
        profile_add_type(profile, "alloc_space", "bytes");
    }
    profile_add_type(profile, reader->growth ? "objects" : "inuse_objects", "count");
    profile_add_type(profile, reader->growth ? "space" : "inuse_space", "bytes");
    profile->period_type =
        (struct value_type){profile_string(profile, "space"), profile_string(profile, "bytes")};
    profile->period = MAX(reader->rate, 1);
}

static bool read_line(struct reader *reader, const char *line)
{
    struct figures figures;

    if (*line == '@')
        return take_stack(reader, line);
    if (text_starts_with(line, "t*:")) {
        line += strlen("t*:");
        if (!take_figures(&line, &figures))
            return false;
    } else if (!*line || *line == '#' || *line == 't') {
        return true;
    } else if (!take_figures(&line, &figures) || !take_stack(reader, line)) {
        return false;
    }
    add_sample(reader, &figures);
    return true;
}

static bool read_stacks(struct reader *reader, char *text, bool has_map, struct error *error)
{
    size_t number = 0;
    bool valid = read_header(reader, &text, &number);

    add_types(reader);
    for (const char *line; valid && (line = next_line(&text)); number++)
        valid = read_line(reader, line);
    if (!has_map && (!text || (!valid && !*text)))
        return FAIL(error, "it is cut short: the program was killed while it wrote, or the disk "
                           "was full");
    return valid || FAIL(error,
                         "line %zu is not part of a heap profile of gperftools or jemalloc, or is "
                         "over the limit of 65,536 frames",
                         number);
}

bool legacy_heap_read(struct profile *profile, char *text, struct file_notes *notes,
                      struct error *error)
{
    struct reader reader = {.map = {profile}};
    char *map = strstr(text, "\nMAPPED_LIBRARIES:");

    if (!map)
        map = strstr(text, "\n--- Memory map: ---");
    if (map)
        *map++ = '\0';
    legacy_map_read(&reader.map, map, notes);

    const bool done = read_stacks(&reader, text, map, error);

    legacy_map_free(&reader.map);
    ARRAY_FREE(reader.stack);
    return done;
}
