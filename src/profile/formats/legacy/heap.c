/* The heap dumps of gperftools (and Go) and of jemalloc differ only in their order:
 *
 *     heap profile: TOTALS @ KIND          heap_v2/RATE
 *     FIGURES @ ADDRESSES                    t*: TOTALS
 *                                          @ ADDRESSES
 *                                            t*: FIGURES
 *
 * Figures are "OBJECTS: BYTES [OBJECTS: BYTES]", in use and then allocated. Where the writer
 * sampled with a mean gap of RATE bytes, it saw an object of size S with probability 1 -
 * exp(-S/RATE), and the figures are divided by that. */
#include "profile/formats/legacy/legacy.h"

#include "base/text/escape.h"

#include <math.h>

#define GPERFTOOLS "heap profile:"
#define JEMALLOC "heap_v2/"
/* Where an allocator that is linked into the program begins. Its own frames may all be inlined. */
#define ALLOCATOR                                                                                  \
    "(_rjem_)?(je_|tc_)?(malloc|calloc|realloc|[mr]allocx|p?valloc|(posix_)?memalign|aligned_"     \
    "alloc)|(_rjem_)?je_(malloc_default|prof_.*)|prof_backtrace.*|operator new.*|tc_new(array)?(_" \
    "aligned)?(_nothrow)?|tcmalloc::.*|MallocHook::.*"

struct usage {
    int64_t objects, bytes;
};

struct figures {
    struct usage live, allocated;
};

struct reader {
    struct legacy_text text;
    struct figures totals;
    int64_t rate;
    bool exact, growth;
};

bool is_legacy_heap(const char *text)
{
    text += strspn(text, " \t\n");
    return text_starts_with(text, GPERFTOOLS) || text_starts_with(text, JEMALLOC);
}

static bool take_usage(const char **at, struct usage *usage)
{
    return legacy_take_number(at, &usage->objects) && legacy_take(at, ':') &&
           legacy_take_number(at, &usage->bytes);
}

static bool take_figures(const char **at, struct figures *figures)
{
    return take_usage(at, &figures->live) && legacy_take(at, '[') &&
           take_usage(at, &figures->allocated) && legacy_take(at, ']');
}

static struct usage unsample(struct usage usage, int64_t rate)
{
    if (rate <= 1 || !usage.objects || !usage.bytes)
        return usage;

    const double chance = -expm1(-(double)usage.bytes / (double)usage.objects / (double)rate);

    return (struct usage){(int64_t)MIN((double)usage.objects / chance, LEGACY_LARGEST_FIGURE),
                          (int64_t)MIN((double)usage.bytes / chance, LEGACY_LARGEST_FIGURE)};
}

static void add_sample(struct reader *reader, const struct figures *figures)
{
    const struct usage allocated = unsample(figures->allocated, reader->rate);
    const struct usage live = unsample(figures->live, reader->rate);
    int64_t values[] = {allocated.objects, allocated.bytes, live.objects, live.bytes};

    legacy_text_add(&reader->text, values + 4 - reader->text.map.profile->type_count);
}

static bool read_kind(struct reader *reader, const char *kind)
{
    const char *rate = strchr(kind, '/');

    reader->exact = strcmp(kind, "heapprofile") == 0;
    reader->growth = text_starts_with(kind, "growth") || text_starts_with(kind, "fragmentation");
    if (!rate)
        return reader->exact || reader->growth;
    rate++;
    if (!text_starts_with(kind, "heap") || !legacy_take_number(&rate, &reader->rate))
        return false;
    if (text_starts_with(kind, "heap/"))
        reader->rate /= 2;
    return true;
}

static bool read_header(struct reader *reader)
{
    const char *line;

    while ((line = legacy_text_line(&reader->text)) && !*line)
        continue;
    if (line && text_starts_with(line, GPERFTOOLS)) {
        line += strlen(GPERFTOOLS);
        return take_figures(&line, &reader->totals) && legacy_take(&line, '@') &&
               read_kind(reader, line + strspn(line, " \t"));
    }
    if (!line || !read_kind(reader, line))
        return false;
    line = legacy_text_line(&reader->text);
    return line && legacy_take(&line, 't') && legacy_take(&line, '*') && legacy_take(&line, ':') &&
           take_figures(&line, &reader->totals);
}

/* Writers that do not count what was freed leave zeros, or repeat what is in use. */
static void add_types(const struct reader *reader)
{
    struct profile *profile = reader->text.map.profile;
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
        return legacy_text_stack(&reader->text, line);
    if (text_starts_with(line, "t*:")) {
        line += strlen("t*:");
        if (!take_figures(&line, &figures))
            return false;
    } else if (!*line || *line == '#' || *line == 't') {
        return true;
    } else if (!take_figures(&line, &figures) || !legacy_text_stack(&reader->text, line)) {
        return false;
    }
    add_sample(reader, &figures);
    return true;
}

bool legacy_heap_read(struct profile *profile, char *text, struct file_notes *notes,
                      struct error *error)
{
    struct reader reader = {0};

    legacy_text_open(&reader.text, profile, text, notes);

    bool is_valid = read_header(&reader);

    add_types(&reader);
    for (const char *line; is_valid && (line = legacy_text_line(&reader.text));)
        is_valid = read_line(&reader, line);
    notes->drop_frames = xstrdup(ALLOCATOR);
    return legacy_text_close(&reader.text, is_valid, "heap", error);
}
