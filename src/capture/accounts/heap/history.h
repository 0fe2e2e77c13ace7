/* What each heap site has allocated since the start, which every segment restates so that the
 * earlier ones can be dropped. The sites of processes that have ended are added up by program name,
 * so memory follows distinct stacks and not processes. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_HISTORY_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_HISTORY_H

#include "base/array.h"
#include "capture/capture.h"

struct allocations {
    int64_t objects, bytes, brief_objects, samples;
    double variance;
};

struct ended_site {
    int64_t id;
    struct allocations total;
};

/* A zeroed one is empty. */
struct heap_history {
    struct intern_table names, site_keys;
    ARRAY(int64_t) threads; /* one that stands for each name */
    ARRAY(struct ended_site) sites;
};

void allocations_add(struct allocations *sum, const struct allocations *part);
/* Fills in the record's figures of what was allocated. */
void allocations_describe(const struct allocations *allocations, struct heap_record *record);

/* Before the site's definition is forgotten. */
void heap_history_add(struct heap_history *history, struct capture *capture, const char *program,
                      int64_t site, const struct allocations *total);
void heap_history_restate(const struct heap_history *history, struct capture *capture,
                          int64_t time);
void heap_history_free(struct heap_history *history);

#endif
