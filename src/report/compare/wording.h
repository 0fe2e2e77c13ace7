/* The words and figures that every form of a comparison shares. The caller frees each text. */
#ifndef VIGIL_REPORT_COMPARE_WORDING_H
#define VIGIL_REPORT_COMPARE_WORDING_H

#include "analysis/compare/comparison.h"
#include "base/text/units.h"

/* +12.3% for 0.123. */
struct amount format_change(double fraction);
/* +1.20 s */
struct amount format_growth(int64_t growth, const char *unit);
struct amount format_interval(const struct interval *interval);

/* "OK", "FAIL" or "cannot tell". */
const char *verdict_word(enum verdict verdict);
/* What goes after that word; or without a limit, what changed. */
char *describe_outcome(const struct comparison *comparison);
/* What would help where it cannot tell; else NULL. */
char *describe_remedy(const struct comparison *comparison);
/* What the intervals rest on. */
char *describe_basis(const struct comparison *comparison);
/* What ~ stands for. Static. */
const char *describe_noise(const struct comparison *comparison);

#endif
