/* What a profile says of the run that it came from. Vigil keeps this in comments that begin with
 * "#vigil", which pprof hides, so that it survives copying, filtering and merging. */
#ifndef VIGIL_PROFILE_ORIGIN_H
#define VIGIL_PROFILE_ORIGIN_H

#include "profile/profile.h"

/* Each note's text goes on from "the run ...". A merged profile has those of all its parts. */
enum origin_note {
    ORIGIN_ENDING,     /* It ran its course: "exited with status 0". */
    ORIGIN_WINDOW,     /* It covers a stretch of time, whatever work was done in it. */
    ORIGIN_FAULT,      /* It crashed, was killed or was cut short. */
    ORIGIN_UNMEASURED, /* This kind of profile could not be taken. */
    ORIGIN_PARTIAL,    /* It was taken, but lacks the larger part of what it is about. */
    ORIGIN_COLLECTED,  /* What is live includes garbage, and so depends on a collector's timing. */
    ORIGIN_NO_SOURCE,  /* Its source text is to stay out of pages. */
    /* A heap's totals are known to a few percent, and only their parts rest on samples. */
    ORIGIN_COUNTED_ALLOCATED,
    ORIGIN_COUNTED_LIVE,
    ORIGIN_NOTE_LIMIT
};

__attribute__((format(printf, 3, 4))) void
origin_add_note(struct profile *profile, enum origin_note kind, const char *format, ...);
/* The note of that kind after the first `skipped`, or NULL. */
const char *origin_note(const struct profile *profile, enum origin_note kind, size_t skipped);
/* Why its total cannot be compared with another run's though the run was whole, or NULL. */
const char *origin_gap(const struct profile *profile);
/* False for other tools' files, and those of Vigil 0.1. */
bool origin_is_known(const struct profile *profile);
void origin_copy_notes(struct profile *to, const struct profile *from);

/* For the ORIGIN_COUNTED notes: a standard error as a fraction. A large one is not noted, and 0 is
 * read back. */
void origin_set_precision(struct profile *profile, enum origin_note kind, double error);
double origin_precision(const struct profile *profile, enum origin_note kind);

/* How many runs or ranks were added up in it. */
int64_t origin_runs(const struct profile *profile);
void origin_set_runs(struct profile *profile, int64_t runs);

bool is_origin_comment(const char *comment);

/* The mapping of the executable that has most of the column, which is not the shell that started
 * it. PROFILE_NO_MAPPING if there is none. */
uint32_t origin_program(const struct profile *profile, size_t column);

#endif
