/* What the parts of run_load share. A recording is read twice: first for its definitions, phases
 * and extent, since names arrive late; and then for its samples. Nothing in it is trusted. */
#ifndef VIGIL_PROFILE_LOAD_LOADER_H
#define VIGIL_PROFILE_LOAD_LOADER_H

#include "base/id_map.h"
#include "base/intern.h"
#include "profile/load/run.h"
#include "runtime/runtime.h"

/* Times and amounts must be below this, and so must their sums. */
#define LOADER_LIMIT (INT64_C(1) << 60)

static inline bool is_amount(int64_t value)
{
    return value >= 0 && value < LOADER_LIMIT;
}

/* Adds, but stays an amount. */
static inline void add_amount(int64_t *sum, int64_t value)
{
    *sum = MIN(*sum + value, LOADER_LIMIT - 1);
}

/* Turns the recording's stacks into one profile's samples. */
struct builder {
    struct profile *profile;
    struct id_map locations, functions, mappings; /* the recording's ids to indexes + 1 */
    struct intern_table keys;
    ARRAY(uint32_t) samples;        /* by key */
    struct intern_table label_keys; /* Many samples differ only in their stacks. */
    ARRAY(struct sample) label_sets;
    struct arena labels;
    struct map timeline_entries;
    int64_t total;
};

/* What the stack of a waiting thread says. */
struct waiter {
    const char *function;  /* the innermost of the user's own that is no wrapper of a lock */
    enum wait_cause cause; /* as far as its names tell */
    bool takes_lock;       /* of the program's own making */
};

struct loader {
    struct run *run;
    struct id_map definitions[RECORD_TYPE_LIMIT]; /* id to the body of the record */
    struct map processes, threads, modules;       /* id to index + 1 */
    ARRAY(struct function_record *) functions;
    struct arena arena;
    unsigned kinds_seen;
    bool may_have_python;

    struct intern_table phase_names, benchmark_names;
    ARRAY(struct run_phase) known_phase_names; /* the name and the group of each */
    struct map phase_by_ordinal;               /* to index + 1 */
    struct phase_record open_phase;
    bool has_open_phase;
    ARRAY(int64_t) group_last_ordinals;

    int64_t cpu_total, wall_total;
    double cpu_scale;
    struct builder cpu, wall, blame;
    struct intern_table waiter_stacks;
    ARRAY(struct waiter) waiters; /* for each of those */
    struct intern_table surveyed_blame;
    ARRAY(int64_t) surveyed_amounts;
    struct heap_loader *heap;
    struct gpu_loader *gpu;
    struct builder sampled[SAMPLE_KIND_LIMIT];
};

static inline const void *catalog_find(const struct loader *loader, enum record_type type,
                                       int64_t id)
{
    return (void *)(uintptr_t)id_map_get(&loader->definitions[type], (uint64_t)id);
}

/* catalog.c */
void catalog_define(struct loader *loader, const struct record *record);
/* These never fail: an id without a definition gets a stand-in. */
struct run_process *catalog_process(struct loader *loader, int64_t id);
struct run_thread *catalog_thread(struct loader *loader, int64_t id);
/* The module of the stack's innermost frame, or NULL. */
struct run_module *catalog_leaf_module(struct loader *loader, int64_t stack);

/* One function of a stack, for a walk from the innermost out. Start it with only `stack` set. */
struct stack_walk {
    int64_t stack, next_line;
    size_t steps;
    const char *function, *file, *module;
    uint32_t line;
};

bool catalog_next_function(const struct loader *loader, struct stack_walk *walk);

/* builder.c */
struct sample_key {
    int64_t thread, stack, labels;
    const char *phase; /* from run_phase.name, or NULL */
    const char *extra_key, *extra_value, *descriptor, *device;
    const char *lock, *waiter, *waiter_thread;
    int64_t block_size; /* If set, allocator wrappers are left off the stack. */
};

void builder_begin(struct loader *loader, struct builder *builder, enum run_profile kind,
                   int64_t period);
/* The sample, created with zero values if it is new. */
uint32_t builder_sample(struct loader *loader, struct builder *builder,
                        const struct sample_key *key);
void builder_add_to_timeline(struct loader *loader, struct builder *builder, enum run_profile kind,
                             struct timeline_entry entry);

/* What counts wholly at one time, and for that time's phase. */
struct counted {
    int64_t time, count, amount;
};

void builder_add_counted(struct loader *loader, struct builder *builder, enum run_profile kind,
                         struct sample_key key, struct counted added);
/* Returns the profile. */
struct profile *builder_end(struct builder *builder);
uint32_t timeline_bucket(const struct run *run, int64_t time);

/* An amount that stays as it is until it is set again. */
struct timeline_level {
    int64_t value;
    uint32_t bucket;
};

void timeline_set_level(const struct run *run, int64_t *series, struct timeline_level *level,
                        int64_t value, int64_t time);

/* phases.c */
void phases_note_marker(struct loader *loader, const struct record *record);
void phases_complete(struct loader *loader);
/* The phase at `time`, or NULL. `until` gets the time at which that changes. */
struct run_phase *phase_at(const struct run *run, int64_t time, int64_t *until);
void phases_sum_cpu(struct run *run);

/* time.c */
void time_survey_wall(struct loader *loader, const struct record *record);
void time_begin(struct loader *loader);
void time_add_cpu(struct loader *loader, const struct record *record);
void time_add_wall(struct loader *loader, const struct record *record);
void time_end(struct loader *loader);

/* blame.c */
void blame_survey(struct loader *loader, const struct record *record);
/* Also decides which threads idled. */
void blame_begin(struct loader *loader);
void blame_replay(struct loader *loader, const struct record *record);
void blame_end(struct loader *loader);

/* heap.c */
void heap_survey(struct loader *loader, const struct record *record);
void heap_replay(struct loader *loader, const struct record *record);
void heap_end(struct loader *loader);

/* gpu.c */
void gpu_define(struct loader *loader, const struct record *record);
void gpu_begin(struct loader *loader);
void gpu_add(struct loader *loader, const struct record *record);
/* The run takes the reader if it has operations to read from it; else it is closed. */
void gpu_end(struct loader *loader, struct reader *reader);
void gpu_free(struct run_gpu *gpu);

/* samples.c */
void samples_begin(struct loader *loader);
void samples_add(struct loader *loader, const struct record *record);
void samples_end(struct loader *loader);

/* resident.c */
struct resident_state {
    int64_t size;
    bool is_new_set;
    ARRAY(struct mapped_record) latest, at_largest;
};

struct resident_loader {
    ARRAY(struct resident_state) processes;
    struct timeline_level total;
};

void resident_replay(struct loader *loader, struct resident_loader *resident,
                     const struct record *record);
void resident_end(struct loader *loader, struct resident_loader *resident);

/* culprit.c */
struct culprit culprit_of(struct loader *loader, int64_t stack);

/* Tells each profile how the run ended; see profile/origin.h. The first calls the second. */
void note_origins(struct run *run);
void note_heap_origins(struct run *run);

#endif
