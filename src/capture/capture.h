/* What the parts of a recorder share. All of them run on one thread, in rounds: first the events
 * from perf and the agents, in order of time, and then whatever must be polled. */
#ifndef VIGIL_CAPTURE_CAPTURE_H
#define VIGIL_CAPTURE_CAPTURE_H

#include "base/clock.h"
#include "base/intern.h"
#include "capture/recorder.h"
#include "recording/writer.h"

struct capture {
    struct capture_options options;
    enum start_mode mode;
    int64_t origin; /* the monotonic time at which the recording starts */
    int64_t cpu_period, wall_period, kernel_tick;
    struct writer *writer;
    struct intern_table warned;

    struct module_set *modules;
    struct stacks *stacks;
    struct tree *tree;
    struct accounts *accounts;
    struct heap *heap;
    struct markers *markers;
    struct phase_socket *phases; /* may be NULL */
    struct crashes *crashes;
    struct blame *blame;
    struct releases *releases;
    struct perf *perf;         /* NULL until that engine is needed */
    struct channel *channel;   /* NULL without an agent */
    struct gpu *gpu;           /* NULL unless that profile is wanted */
    struct scans *scans;       /* NULL without --leaks */
    struct counters *counters; /* NULL without --event */
    bool is_perf_refused;
    bool has_proc, stop_requested, owner_is_exiting;
};

static inline bool capture_wants(const struct capture *capture, unsigned profiles)
{
    return capture->options.profiles & profiles;
}

/* `record.time` is monotonic time. */
void capture_add(struct capture *capture, struct record record);

/* Only the first warning on each topic is kept. */
__attribute__((format(printf, 4, 5))) void capture_warn_as(struct capture *capture,
                                                           enum warning_code code,
                                                           const char *topic, const char *format,
                                                           ...);
#define capture_warn(capture, ...) capture_warn_as(capture, WARNING_OTHER, __VA_ARGS__)

#endif
