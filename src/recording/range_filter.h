/* Cuts a range of time out of a stream of records. What comes out is a recording of its own, which
 * opens with the state at the range's start, so nothing that reads it needs to know about ranges.
 * Only the reader uses it. */
#ifndef VIGIL_RECORDING_RANGE_FILTER_H
#define VIGIL_RECORDING_RANGE_FILTER_H

#include "recording/range.h"
#include "recording/record.h"

struct cut *cut_new(const struct range *range);
void cut_free(struct cut *cut);

/* Takes the next record, and may change it. True if it is also the next to come out; otherwise
 * whatever is due waits in cut_next. */
bool cut_take(struct cut *cut, struct record *record);
/* The texts are valid until the next call of any of these. */
bool cut_next(struct cut *cut, struct record *record);

/* The range, with its start moved up to that of the first segment. */
const struct range *cut_range(const struct cut *cut);
/* Whether later records can change nothing. */
bool cut_has_enough(const struct cut *cut);
/* After the last record. False if it was called before. */
bool cut_end(struct cut *cut);

#endif
