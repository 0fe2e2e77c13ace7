#include "recording/kinds.h"

#include <string.h>

#define NO_SAMPLE "The program ended before anything could be sampled."
#define NO_BLOCK \
    "No sampled block was live. The alloc_space column of mem.pprof shows what was allocated."
// clang-format off
#define HEAP_TYPES {{"alloc_objects", "count"}, {"alloc_space", "bytes"}, \
                    {"inuse_objects", "count"}, {"inuse_space", "bytes"}}
/* Pyroscope refuses a hyphen in the name of a sample type. */
#define EVENT(event, name, title, type)                                                      \
    [RUN_FIRST_SAMPLED + (event)] = {name, name, title, PROFILE_FIRST_SAMPLED << (event),    \
        SHAPE_EVENTS, {{"samples", "count"}, {type, "count"}}, "The event never occurred.", "Event"}

const struct profile_kind profile_kinds[] = {
    [RUN_CPU] = {"cpu", "cpu", "CPU time", PROFILE_CPU, SHAPE_EVENTS,
        {{"samples", "count"}, {"cpu", "nanoseconds"}}, NO_SAMPLE,
        .option = "CPU time; naming profiles records only those (default: CPU, wall and heap)",
        .route = "profile", .phase_suffix = ".cpuprof"},
    [RUN_WALL] = {"wall", "wall", "wall time", PROFILE_WALL, SHAPE_SPANS,
        {{"samples", "count"}, {"wall", "nanoseconds"}}, NO_SAMPLE,
        .option = "the wall time of every thread", .route = "wall", .phase_suffix = ".wallprof"},
    [RUN_HEAP] = {"heap", "mem", "heap live at the end", PROFILE_HEAP, SHAPE_SNAPSHOTS,
        HEAP_TYPES, NO_BLOCK,
        .option = "the heap and resident memory", .route = "heap", .phase_suffix = ".memprof"},
    [RUN_PEAK] = {"peak", "peak", "heap at its peak", PROFILE_HEAP, SHAPE_SNAPSHOTS,
        HEAP_TYPES, NO_BLOCK},
    [RUN_GPU] = {"gpu", "gpu", "GPU time", PROFILE_GPU, SHAPE_EVENTS,
        {{"calls", "count"}, {"gpu", "nanoseconds"}}, "No GPU work was seen. The summary says why.",
        .option = "CUDA and OpenCL work; name the others to have them too",
        .route = "gpu", .phase_suffix = ".gpuprof"},
    [RUN_BLAME] = {"blame", "blame", "waiting time, by its cause", PROFILE_WALL, SHAPE_EVENTS,
        {{"samples", "count"}, {"blame", "nanoseconds"}},
        "No wait for a lock, a thread or a process was recorded.", .route = "mutex"},
    [RUN_LOST] = {"lost", "lost", "lost memory", PROFILE_LOST, SHAPE_SNAPSHOTS,
        {{"lost_objects", "count"}, {"lost_space", "bytes"}},
        "No lost memory was found. The summary says what was scanned."},
    [RUN_FIRST_SAMPLED + SAMPLE_TOUCHED] = {"touched", "touched", "memory made resident",
        PROFILE_FIRST_SAMPLED << SAMPLE_TOUCHED, SHAPE_EVENTS,
        {{"samples", "count"}, {"touched_space", "bytes"}}, "No page fault was sampled.", "Faults"},
    EVENT(EVENT_CYCLES, "cycles", "cycles", "cycles"),
    EVENT(EVENT_INSTRUCTIONS, "instructions", "instructions", "instructions"),
    EVENT(EVENT_CACHE_MISSES, "cache-misses", "cache misses", "cache_misses"),
    EVENT(EVENT_BRANCH_MISSES, "branch-misses", "branch misses", "branch_misses"),
    EVENT(EVENT_PAGE_FAULTS, "page-faults", "page faults", "page_faults"),
    EVENT(EVENT_CONTEXT_SWITCHES, "context-switches", "context switches", "context_switches"),
};
// clang-format on

const char *sample_type_title(const char *type)
{
    static const char *const of_heap[HEAP_COLUMNS] = {"allocations", "allocated memory",
                                                      "objects in use", "memory in use"};

    for (size_t column = 0; column < HEAP_COLUMNS; column++)
        if (strcmp(type, profile_kinds[RUN_HEAP].columns[column][0]) == 0)
            return of_heap[column];
    EACH_KIND (kind)
        if (strcmp(type, profile_kinds[kind].columns[TIME_COLUMN][0]) == 0)
            return kind == RUN_BLAME ? "waiting time" : profile_kinds[kind].title;
    return NULL;
}

unsigned kind_column(enum run_profile kind)
{
    return profile_kinds[kind].columns[INUSE_SPACE][0] ? INUSE_SPACE : TIME_COLUMN;
}
