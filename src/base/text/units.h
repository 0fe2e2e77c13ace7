/* Amounts as people read and type them. */
#ifndef VIGIL_BASE_TEXT_UNITS_H
#define VIGIL_BASE_TEXT_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, for printf("%s", format_bytes(size).text). Always ASCII. */
struct amount {
    char text[40];
};

struct amount format_duration(int64_t nanoseconds);      /* 0 s, 850 us, 12.3 ms, 1.20 s, 2.50 h */
struct amount format_bytes(int64_t bytes);               /* 512 B, 64.0 MiB */
struct amount format_count(int64_t count);               /* 1,234,567 */
struct amount format_samples(int64_t count);             /* 1 sample */
struct amount format_percent(double part, double whole); /* 12.3%, 100%, <0.1%; 0% of nothing */
/* Whichever of the above suits a pprof unit, such as "nanoseconds" or "bytes". */
struct amount format_value(int64_t value, const char *unit);

/* How many nanoseconds or bytes one of a pprof unit is; 0 if it measures something else. */
int64_t unit_nanoseconds(const char *unit);
int64_t unit_bytes(const char *unit);

/* Each takes the whole text, and refuses what is negative or too large to hold. */
bool parse_number(const char *text, double *value);          /* 1.5, 2e3 */
bool parse_count(const char *text, int64_t *count);          /* 499 */
bool parse_duration(const char *text, int64_t *nanoseconds); /* 1.5 (seconds), 200ms, 10s, 5m, 1h */
bool parse_bytes(const char *text, int64_t *bytes);          /* 4096, 512KiB, 2M; K is 1024 */
bool parse_percent(const char *text, double *fraction);      /* 10% and 10 are both 0.1 */

#endif
