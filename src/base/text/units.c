#include "base/text/units.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Amounts stay below this, so that they can be added to a clock or to each other. */
#define LARGEST 0x1p62

struct unit {
    int64_t size;
    const char *names[5]; /* the first is the one shown */
};

static const struct unit times[] = {
    {1, {"ns", "nanosecond", "nanoseconds"}},
    {MICROSECOND, {"us", "µs", "microsecond", "microseconds"}},
    {MILLISECOND, {"ms", "millisecond", "milliseconds"}},
    {SECOND, {"s", "sec", "second", "seconds"}},
    {60 * SECOND, {"min", "m", "minute", "minutes"}},
    {3600 * SECOND, {"h", "hour", "hours"}},
    {86400 * SECOND, {"d", "day", "days"}},
    {604800 * SECOND, {"w", "week", "weeks"}},
    {0},
};

static const struct unit sizes[] = {
    {1, {"B", "byte", "bytes"}},
    {INT64_C(1) << 10, {"KiB", "K", "KB", "kilobyte", "kilobytes"}},
    {INT64_C(1) << 20, {"MiB", "M", "MB", "megabyte", "megabytes"}},
    {INT64_C(1) << 30, {"GiB", "G", "GB", "gigabyte", "gigabytes"}},
    {INT64_C(1) << 40, {"TiB", "T", "TB"}},
    {INT64_C(1) << 50, {"PiB"}},
    {0},
};

static int64_t size_of(const struct unit *units, const char *name)
{
    for (; units->size; units++)
        for (size_t i = 0; i < COUNT(units->names) && units->names[i]; i++)
            if (strcasecmp(name, units->names[i]) == 0)
                return units->size;
    return 0;
}

int64_t unit_nanoseconds(const char *unit)
{
    return size_of(times, unit);
}

int64_t unit_bytes(const char *unit)
{
    return size_of(sizes, unit);
}

/* Three figures, in the smallest unit that needs no more. */
static struct amount format_scaled(double value, const struct unit *unit)
{
    struct amount amount;

    while (unit[1].size && fabs(value) / (double)unit->size >= 999.5)
        unit++;
    value /= (double)unit->size;

    const int decimals = unit->size == 1 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;

    snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, value, unit->names[0]);
    return amount;
}

struct amount format_duration(int64_t nanoseconds)
{
    return format_value(nanoseconds, "ns");
}

struct amount format_bytes(int64_t bytes)
{
    return format_scaled((double)bytes, sizes);
}

struct amount format_count(int64_t count)
{
    struct amount amount = {0};
    char digits[24], *out = amount.text;
    int left = snprintf(digits, sizeof digits, "%" PRId64, count);

    for (const char *at = digits; *at; at++) {
        *out++ = *at;
        if (--left && left % 3 == 0 && *at != '-')
            *out++ = ',';
    }
    return amount;
}

struct amount format_samples(int64_t count)
{
    struct amount amount;

    snprintf(amount.text, sizeof amount.text, "%s sample%s", format_count(count).text,
             count == 1 ? "" : "s");
    return amount;
}

struct amount format_percent(double part, double whole)
{
    const double percent = whole != 0 ? 100 * part / whole : 0;
    struct amount amount = {"<0.1%"};

    if (percent == 0)
        return (struct amount){"0%"};
    if (fabs(percent) >= 0.05)
        snprintf(amount.text, sizeof amount.text, "%.*f%%", fabs(percent) < 99.95, percent);
    return amount;
}

struct amount format_value(int64_t value, const char *unit)
{
    const int64_t nanoseconds = unit_nanoseconds(unit), bytes = unit_bytes(unit);

    if (nanoseconds && !value)
        return (struct amount){"0 s"};
    if (nanoseconds)
        return format_scaled((double)value * (double)nanoseconds, times);
    return bytes ? format_scaled((double)value * (double)bytes, sizes) : format_count(value);
}

/* What follows a leading decimal number and any spaces, or NULL. */
static const char *after_number(const char *text, double *value)
{
    char *end;

    *value = strtod(text, &end);
    if (end == text || end > text + strspn(text, "0123456789.eE+-"))
        return NULL;
    return *value >= 0 && *value < LARGEST ? end + strspn(end, " ") : NULL;
}

bool parse_number(const char *text, double *value)
{
    const char *rest = after_number(text, value);

    return rest && !*rest;
}

bool parse_count(const char *text, int64_t *count)
{
    if (!*text || text[strspn(text, "0123456789")] || strtod(text, NULL) >= LARGEST)
        return false;
    *count = strtoll(text, NULL, 10);
    return true;
}

static bool parse_scaled(const char *text, const struct unit *units, int64_t bare, int64_t *result)
{
    double value;
    const char *rest = after_number(text, &value);
    const int64_t size = !rest ? 0 : *rest ? size_of(units, rest) : bare;

    if (!size || value * (double)size >= LARGEST)
        return false;
    *result = llround(value * (double)size);
    return true;
}

bool parse_duration(const char *text, int64_t *nanoseconds)
{
    return parse_scaled(text, times, SECOND, nanoseconds);
}

bool parse_bytes(const char *text, int64_t *bytes)
{
    return parse_scaled(text, sizes, 1, bytes);
}

bool parse_percent(const char *text, double *fraction)
{
    const char *rest = after_number(text, fraction);

    *fraction /= 100;
    return rest && (!*rest || strcmp(rest, "%") == 0);
}
