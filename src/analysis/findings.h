/* What every form of a run's summary shows. */
#ifndef VIGIL_ANALYSIS_FINDINGS_H
#define VIGIL_ANALYSIS_FINDINGS_H

#include "analysis/waiting/blame.h"
#include "analysis/waiting/commands.h"
#include "analysis/waiting/critical_path.h"
#include "analysis/waiting/waits.h"
#include "profile/hotspots.h"

typedef ARRAY(const struct heap_finding *) heap_ranking;

struct findings {
    const struct run *run;
    struct hotspots cpu; /* the user's own code first */
    struct waits waits;
    blame_rows blame;
    struct critical_path path;
    struct commands commands;
    /* The largest first. Churners free most of their blocks at once. */
    heap_ranking at_peak, at_end, growing, churners;
    const struct run_process *largest;         /* by resident size; may be NULL */
    ARRAY(const struct run_process *) holders; /* by heap at their end */
    const char **hottest_in_phase;             /* for each phase group; "" if it has no sample */
};

/* The run must outlive them. */
void findings_make(const struct run *run, struct findings *findings);
void findings_free(struct findings *findings);

/* The parts of a resident size. */
struct resident_parts {
    int64_t total, heap, mapped, files, rest;
    int64_t untouched_heap; /* allocated but not resident, at least */
};

struct resident_parts resident_parts_of(const struct run_process *process);

#endif
