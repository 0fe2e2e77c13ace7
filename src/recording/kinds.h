/* The kinds of profile that a run can have. Options, files, routes and reports follow this table.
 */
#ifndef VIGIL_RECORDING_KINDS_H
#define VIGIL_RECORDING_KINDS_H

#include "recording/record.h"

enum run_profile {
    RUN_CPU,
    RUN_WALL,
    RUN_HEAP,
    RUN_PEAK,
    RUN_GPU,
    RUN_BLAME,
    RUN_LOST,
    /* From here on they are made of sample records: this plus the record's `kind`. */
    RUN_FIRST_SAMPLED,
    RUN_PROFILE_LIMIT = RUN_FIRST_SAMPLED + SAMPLE_KIND_LIMIT
};

/* The columns of the heap profiles. The others have a count, then their time or amount. */
enum { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, HEAP_COLUMNS };
enum { SAMPLES_COLUMN, TIME_COLUMN };

/* Events happen at a moment, spans fill each thread's time, and a snapshot is a state. */
enum profile_shape { SHAPE_EVENTS, SHAPE_SPANS, SHAPE_SNAPSHOTS };

struct profile_kind {
    const char *name;  /* It is chosen from a run by --NAME, or by --event NAME. */
    const char *file;  /* before ".pprof" */
    const char *title; /* of its pictures */
    unsigned bit;      /* in a run's `profiles` */
    enum profile_shape shape;
    const char *columns[HEAP_COLUMNS][2]; /* types and units; the last is the one shown */
    const char *if_empty;                 /* why its pictures may be */
    const char *section; /* the heading of its hottest functions in the summary, if it has no code
                            of its own there */
    const char *option;  /* the help for `vigil run --NAME`, if there is that option */
    const char *route;   /* below /debug/pprof/; those that have one are pushed too */
    const char *phase_suffix;
};

extern const struct profile_kind profile_kinds[RUN_PROFILE_LIMIT];

#define EACH_KIND(kind) for (enum run_profile kind = 0; (kind) < RUN_PROFILE_LIMIT; (kind)++)

static inline bool is_event_kind(enum run_profile kind)
{
    return kind >= RUN_FIRST_SAMPLED && kind - RUN_FIRST_SAMPLED < EVENT_LIMIT;
}

static inline const char *event_name(enum event_kind event)
{
    return profile_kinds[RUN_FIRST_SAMPLED + event].name;
}

/* A sample type in words, such as "CPU time"; NULL for one of another tool's. */
const char *sample_type_title(const char *type);
/* The column that is shown. */
unsigned kind_column(enum run_profile kind);

#endif
