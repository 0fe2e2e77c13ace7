#include "profile/load/coverage.h"

ORDER(earliest_first, struct covered_span, COMPARE(a->start, b->start))

/* Merges the open spans, and reduces all but the last `kept` to their length. */
static void settle(struct coverage *coverage, size_t kept)
{
    struct covered_span *spans = coverage->open.items;
    size_t count = 0;

    ARRAY_SORT(coverage->open, earliest_first);
    ARRAY_EACH (span, coverage->open) {
        if (count && span->start <= spans[count - 1].end)
            spans[count - 1].end = MAX(spans[count - 1].end, span->end);
        else
            spans[count++] = *span;
    }

    const size_t settled = count - MIN(count, kept);

    for (size_t i = 0; i < settled; i++) {
        coverage->settled_from = coverage->settled ? coverage->settled_from : spans[i].start;
        coverage->settled += spans[i].end - spans[i].start;
        coverage->settled_until = spans[i].end;
    }
    coverage->open.count = count - settled;
    if (settled)
        memmove(spans, spans + settled, coverage->open.count * sizeof *spans);
}

void coverage_add(struct coverage *coverage, int64_t start, int64_t end)
{
    if (start < coverage->settled_until) {
        coverage->settled_from = MIN(coverage->settled_from, start);
        coverage->settled = MIN(coverage->settled + MIN(end, coverage->settled_until) - start,
                                coverage->settled_until - coverage->settled_from);
        start = coverage->settled_until;
    }
    if (start < end)
        ARRAY_PUSH(coverage->open, (struct covered_span){start, end});
    if (coverage->open.count == (size_t)2 * COVERAGE_WINDOW)
        settle(coverage, COVERAGE_WINDOW);
}

int64_t coverage_finish(struct coverage *coverage)
{
    settle(coverage, 0);

    const int64_t length = coverage->settled;

    ARRAY_FREE(coverage->open);
    *coverage = (struct coverage){0};
    return length;
}
