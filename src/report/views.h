/* The ways in which a run's profiles are shown, each as a pprof file, a flame graph and a call
 * graph. */
#ifndef VIGIL_REPORT_VIEWS_H
#define VIGIL_REPORT_VIEWS_H

#include "profile/load/run.h"
#include "report/svg/call_graph.h"

#include <pthread.h>

/* A view for each kind, and a call graph of the heap's blocks. */
enum { BLOCKS_VIEW = RUN_PROFILE_LIMIT, VIEW_COUNT };

/* Before the suffix. */
const char *view_file(size_t view);

bool view_exists(const struct run *run, size_t view);

/* What a view has not got stays empty or NULL. */
struct drawing {
    const struct run *run;
    struct profile *busy_wall; /* without the idle threads, if there are any */
    struct buffer profiles[VIEW_COUNT], flames[VIEW_COUNT];
    struct call_graphs *graphs; /* one for each view that the run has */
    _Atomic size_t next_view;
    pthread_t helper;
    bool has_helper;
};

/* Sets Graphviz and a second thread to work. The run's profiles must not change until the end.
 * `graphs` is empty, or NULL. */
void views_begin(const struct run *run, struct call_graphs *graphs, struct drawing *drawing);
/* Completes the buffers. They and the graphs are then the caller's to finish and free. */
void views_end(struct drawing *drawing);

#endif
