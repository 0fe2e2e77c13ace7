/* The length of the union of many spans of time, in bounded memory. It is exact unless a span comes
 * later than COVERAGE_WINDOW separate spans that follow it; such a one is taken to fill a gap. */
#ifndef VIGIL_PROFILE_LOAD_COVERAGE_H
#define VIGIL_PROFILE_LOAD_COVERAGE_H

#include "base/array.h"

#include <stdint.h>

enum { COVERAGE_WINDOW = 1 << 16 };

struct covered_span {
    int64_t start, end;
};

/* A zeroed one is empty. */
struct coverage {
    ARRAY(struct covered_span) open;
    int64_t settled, settled_from, settled_until;
};

/* Times are not negative. */
void coverage_add(struct coverage *coverage, int64_t start, int64_t end);
/* Returns the length, and leaves it empty. */
int64_t coverage_finish(struct coverage *coverage);

#endif
