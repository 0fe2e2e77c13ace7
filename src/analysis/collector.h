/* What a runtime's garbage collector cost. */
#ifndef VIGIL_ANALYSIS_COLLECTOR_H
#define VIGIL_ANALYSIS_COLLECTOR_H

#include "profile/load/run.h"

/* The CPU time of the samples that are in a collector, on its own threads or on the program's.
 * `by_bucket`, if it is not NULL, gets the part in each of the timeline's buckets added. */
int64_t collector_cpu(const struct run *run, int64_t *by_bucket);

#endif
