/* Cuts a range of time out of a stream of records. What comes out is a recording of its own, which
 * opens with the state at the range's start, so nothing that reads it needs to know about ranges.
 * Only the reader uses it. */
#ifndef VIGIL_RECORDING_RANGE_FILTER_H
#define VIGIL_RECORDING_RANGE_FILTER_H

#include "recording/range.h"
#include "recording/record.h"

struct range_filter *range_filter_new(const struct range *range);
void range_filter_free(struct range_filter *filter);

/* Takes the next record, and may change it. True if it is also the next to come out; otherwise
 * whatever is due waits in cut_next. */
bool range_filter_take(struct range_filter *filter, struct record *record);
/* The texts are valid until the next call of any of these. */
bool range_filter_next(struct range_filter *filter, struct record *record);

/* The range, with its start moved up to that of the first segment. */
const struct range *range_filter_range(const struct range_filter *filter);
/* Whether later records can change nothing. */
bool range_filter_has_enough(const struct range_filter *filter);
/* After the last record. False if it was called before. */
bool range_filter_end(struct range_filter *filter);

#endif
