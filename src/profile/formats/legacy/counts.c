/* Go's text profiles of counts, such as goroutines, and the contention profiles of Go and C++:
 *
 *     goroutine profile: total N         --- contention:
 *     COUNT @ ADDRESSES                  cycles/second=N
 *                                        sampling period=N
 *                                        CYCLES COUNT @ ADDRESSES
 */
#include "profile/formats/legacy/legacy.h"

#include "base/clock.h"
#include "base/text/escape.h"

#define TOTAL " profile: total "
#define GO_MUTEX "--- mutex:"

bool is_go_counts(const char *text)
{
    const size_t length = strcspn(text, " ;\n");

    return length && text_starts_with(text + length, TOTAL);
}

bool go_counts_read(struct profile *profile, char *text, struct file_notes *notes,
                    struct error *error)
{
    struct legacy_text reader;
    bool is_valid = true;
    int64_t count;

    legacy_text_open(&reader, profile, text, notes);
    legacy_text_line(&reader);
    *strchr(text, ' ') = '\0';
    profile_add_type(profile, text, "count");
    for (const char *line; is_valid && (line = legacy_text_line(&reader));) {
        if (!*line || *line == '#')
            continue;
        is_valid = legacy_take_number(&line, &count) && legacy_text_stack(&reader, line);
        if (is_valid)
            legacy_text_add(&reader, &count);
    }
    return legacy_text_close(&reader, is_valid, "Go", error);
}

bool is_legacy_contention(const char *text)
{
    return text_starts_with(text, "--- contention") || text_starts_with(text, GO_MUTEX);
}

static void read_setting(const char *line, const char *name, int64_t *value)
{
    if (!text_starts_with(line, name))
        return;
    line += strlen(name);
    if (legacy_take(&line, '='))
        legacy_take_number(&line, value);
}

static int64_t scaled(int64_t value, double factor)
{
    return (int64_t)MIN((double)value * factor, LEGACY_LARGEST_FIGURE);
}

bool legacy_contention_read(struct profile *profile, char *text, struct file_notes *notes,
                            struct error *error)
{
    /* Since Go 1.20 the figures come multiplied by the period, which only they can show. */
    bool is_valid = true, is_scaled = text_starts_with(text, GO_MUTEX);
    int64_t hertz = 0, period = 1, milliseconds = 0, values[2];
    struct legacy_text reader;

    legacy_text_open(&reader, profile, text, notes);
    legacy_text_line(&reader);
    profile_add_type(profile, "contentions", "count");
    profile_add_type(profile, "delay", "nanoseconds");
    for (const char *line; is_valid && (line = legacy_text_line(&reader));) {
        read_setting(line, "cycles/second", &hertz);
        read_setting(line, "sampling period", &period);
        read_setting(line, "ms since reset", &milliseconds);
        period = MAX(period, 1);
        if (!*line || *line == '#' || strchr(line, '='))
            continue;
        is_valid = legacy_take_number(&line, &values[1]) && legacy_take_number(&line, &values[0]) &&
                   legacy_text_stack(&reader, line);
        is_scaled = is_scaled && is_valid && values[0] % period == 0;
        if (is_valid)
            legacy_text_add(&reader, values);
    }

    const double factor = is_scaled ? 1 : (double)period;

    ARRAY_EACH (sample, profile->samples) {
        sample->values[0] = scaled(sample->values[0], factor);
        sample->values[1] =
            scaled(sample->values[1], hertz ? factor * SECOND / (double)hertz : factor);
    }
    if (!hertz)
        profile->types[1].unit = profile_string(profile, "cycles");
    profile->period_type = profile->types[0];
    profile->period = period;
    profile->duration = scaled(milliseconds, MILLISECOND);
    return legacy_text_close(&reader, is_valid, "contention", error);
}
