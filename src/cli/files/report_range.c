#include "cli/files/report_range.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text/units.h"
#include "cli/files/report_job.h"
#include "cli/messages.h"
#include "recording/reader.h"

/* A time of day is the last such moment that is not after the recording's end, or else (as the end
 * of a range that reaches past it) the one just after. */
static bool parse_clock_time(const char *text, const struct extent *extent, int64_t *time)
{
    static const char *const formats[] = {"%H:%M:%S",          "%H:%M",
                                          "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S",
                                          "%Y-%m-%dT%H:%M",    "%Y-%m-%d %H:%M"};
    const time_t end = (extent->started + extent->last) / SECOND;

    for (size_t i = 0; i < COUNT(formats); i++) {
        struct tm fields;

        localtime_r(&end, &fields);
        fields.tm_sec = 0;
        fields.tm_isdst = -1;

        const char *rest = strptime(text, formats[i], &fields);

        if (!rest || *rest || fields.tm_year < 70 || fields.tm_year > 300)
            continue;

        struct tm day_before = fields;

        day_before.tm_mday--;
        *time = mktime(&fields) * SECOND - extent->started;

        const int64_t earlier = mktime(&day_before) * SECOND - extent->started;

        if (!strchr(text, '-') && *time > extent->last && earlier >= extent->first)
            *time = earlier;
        return true;
    }
    return false;
}

static int64_t parse_time(const char *option, const char *text, const struct extent *extent)
{
    int64_t time;

    if (parse_duration(text + (*text == '-'), &time))
        return *text == '-' ? extent->last - time : time;
    if (!parse_clock_time(text, extent, &time))
        quit("%s takes a time since the start (90, 5m), before the end (-30s) or by the clock "
             "(14:30, 2026-03-01T14:30:00), not '%s'",
             option, text);
    return time;
}

struct range report_range_parse(const char *folder, const char *from, const char *to)
{
    char *recording = xasprintf("%s/recording", folder);
    struct extent extent;
    struct error error;

    if (!reader_extent(recording, &extent, &error))
        quit("%s", error.text);
    free(recording);

    const int64_t start = from ? parse_time("--from", from, &extent) : extent.first;
    const int64_t end = to ? parse_time("--to", to, &extent) : extent.last;

    if (from && to && start >= end)
        quit("--from %s is not before --to %s", from, to);
    if (start >= extent.last || end <= extent.first)
        quit("that range is outside the recording, which runs from %s to %s after the start%s",
             format_duration(extent.first).text, format_duration(extent.last).text,
             extent.first ? "; --keep has dropped what came before" : "");
    return (struct range){MAX(start, extent.first), MIN(end, extent.last)};
}

char *report_range_folder(const char *folder, const char *chosen, const struct range *range)
{
    const int64_t from = range->from / MILLISECOND, to = range->to / MILLISECOND;
    char *path = chosen ? xstrdup(chosen)
                        : xasprintf("%s/range-%.10gs-%.10gs", folder, (double)from / 1000,
                                    (double)to / 1000);
    char *recording = xasprintf("%s/recording", path);
    struct error error;

    if (is_folder(recording) || is_job_folder(path))
        quit("%s holds a whole run, whose files the range's would replace; choose another with -o",
             path);
    if (!folder_create(path, &error))
        quit("%s; choose another folder with -o", error.text);
    free(recording);
    return path;
}
