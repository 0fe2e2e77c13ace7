/* The records of a recording; docs/recording.md gives the format.
 *
 * A record is a type, a time, some numbers and some texts. Each struct below lists its numbers
 * first and its texts last, in the order in which they are stored. Released fields and values never
 * change: add a field at the end of its group, or a new type. Readers skip what they do not know,
 * and read a missing field as 0 or "".
 *
 * A definition has an `id` as its first number, counted from 1 for each type; 0 means none. A later
 * definition with the same id replaces the earlier one. */
#ifndef VIGIL_RECORDING_RECORD_H
#define VIGIL_RECORDING_RECORD_H

#include "base/buffer.h"

enum record_type {
    RECORD_RUN = 1,
    RECORD_MODULE = 2,
    RECORD_FUNCTION = 3,
    RECORD_LINE = 4,
    RECORD_FRAME = 5,
    RECORD_STACK = 6,
    RECORD_PROCESS = 7,
    RECORD_THREAD = 8,
    RECORD_LABEL = 9,
    RECORD_SITE = 10,
    RECORD_CPU = 11,
    RECORD_WALL = 12,
    RECORD_HEAP = 13,
    RECORD_HEAP_TOTAL = 14,
    RECORD_RESIDENT = 15,
    RECORD_MAPPED = 16,
    RECORD_PHASE = 17,
    RECORD_PROCESS_END = 18,
    RECORD_WARNING = 19,
    RECORD_END = 20,
    RECORD_ENGINE = 21,
    RECORD_GPU_STREAM = 22,
    RECORD_GPU_SITE = 23,
    RECORD_GPU = 24,
    RECORD_SAMPLE = 25,
    RECORD_HEAP_STATE = 26,
    RECORD_BLAME = 27,
    RECORD_WAKE = 28,
    RECORD_DEADLOCK = 29,
    RECORD_SCAN = 30,
    RECORD_LOST = 31,
    RECORD_COLLECTION = 32,
    RECORD_TYPE_LIMIT
};

enum { PROFILE_CPU = 1, PROFILE_WALL = 2, PROFILE_HEAP = 4, PROFILE_GPU = 8, PROFILE_LOST = 16 };
/* The first, shifted left by a sample record's `kind`, is that kind's. */
enum { PROFILE_FIRST_SAMPLED = 0x100 };
enum start_mode { STARTED_BY_RUN, STARTED_BY_ATTACH, STARTED_BY_LIBRARY };
enum engine_kind { ENGINE_NONE, ENGINE_PERF, ENGINE_TIMER, ENGINE_PTRACE, ENGINE_LIMIT };

enum gpu_api { GPU_API_OPENCL, GPU_API_CUDA, GPU_API_LIMIT };
enum gpu_kind { GPU_KERNEL, GPU_COPY, GPU_FILL, GPU_OTHER, GPU_KIND_LIMIT };

enum event_kind {
    EVENT_CYCLES,
    EVENT_INSTRUCTIONS,
    EVENT_CACHE_MISSES,
    EVENT_BRANCH_MISSES,
    EVENT_PAGE_FAULTS,
    EVENT_CONTEXT_SWITCHES,
    EVENT_LIMIT
};

/* The kinds of sample record: each enum event_kind, then these. */
enum { SAMPLE_TOUCHED = EVENT_LIMIT, SAMPLE_KIND_LIMIT };
enum { PROFILE_EVENTS = (PROFILE_FIRST_SAMPLED << EVENT_LIMIT) - PROFILE_FIRST_SAMPLED };

enum thread_state {
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_SLEEP,
    STATE_LOCK,
    STATE_IO,
    STATE_POLL,
    STATE_CHILD,
    STATE_STOPPED,
    STATE_OTHER,
    STATE_GIL,
    STATE_LIMIT
};

enum descriptor_kind {
    DESCRIPTOR_NONE,
    DESCRIPTOR_FILE,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_TERMINAL,
    DESCRIPTOR_OTHER,
    DESCRIPTOR_LIMIT
};

/* What a wait was for. */
enum wait_cause {
    CAUSE_FUTEX, /* of no known kind */
    CAUSE_MUTEX,
    CAUSE_RWLOCK,
    CAUSE_GIL,
    CAUSE_CONDITION,
    CAUSE_SEMAPHORE,
    CAUSE_JOIN,
    CAUSE_CHILD,
    CAUSE_PIPE,
    CAUSE_SOCKET,
    CAUSE_LIMIT
};

static inline bool is_lock_cause(enum wait_cause cause)
{
    return cause >= CAUSE_MUTEX && cause <= CAUSE_GIL;
}

enum module_quality {
    MODULE_UNEXAMINED,
    MODULE_UNREADABLE,
    MODULE_STRIPPED,
    MODULE_HAS_SYMBOLS,
    MODULE_HAS_DEBUG_DATA
};

enum ending {
    ENDING_UNKNOWN, /* It ended, but Vigil was not its parent. */
    ENDING_EXIT,
    ENDING_SIGNAL,
    ENDING_OUT_OF_MEMORY,
    ENDING_LEFT_RUNNING,
    ENDING_LIMIT
};

/* For the warnings that other code acts on. Nothing may depend on a warning's words. */
enum warning_code {
    WARNING_OTHER,
    WARNING_NO_HEAP,   /* It says why some process's heap is not seen. */
    WARNING_SURVIVORS, /* Processes live on, unrecorded. */
    WARNING_UNWRITTEN, /* The disk refused part of the recording. */
    WARNING_DELETED,   /* The folder was deleted during the run. */
    WARNING_CODE_LIMIT
};

/* On a heap that is collected: whether a block has been through a collection, or may be garbage.
 * Blocks are allocated at a pending site. The unknown one has that heap's totals. */
enum block_fate { FATE_OF_MALLOC, FATE_PENDING, FATE_SURVIVED, FATE_UNKNOWN };

/* Estimated counts of heap blocks are stored in these parts of a block. */
enum { OBJECT_SCALE = 256 };

static inline int64_t whole_objects(int64_t scaled)
{
    return (scaled + OBJECT_SCALE / 2) / OBJECT_SCALE;
}

/* The frames by which Vigil admits what it could not see. */
#define FRAME_KERNEL "[kernel]"
#define FRAME_UNSAMPLED "[unsampled]"
#define FRAME_LOST "[lost]"
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_UNKNOWN "[unknown]" /* the cause of a wait */
#define FRAME_UNKNOWN_PYTHON "[unknown Python frames]"
/* These stand below FRAME_UNSAMPLED, where its cause is known. */
#define FRAME_PROCESS_START "[process start]"
#define FRAME_PROCESS_EXIT "[process exit]"
#define FRAME_THREAD_EXIT "[thread exit]"
/* Ends the name of a function of the kernel's, as in other tools' flame graphs. */
#define KERNEL_SUFFIX "_[k]"

/* Opens each segment. Record times count from `started`, which is Unix time. */
struct run_record {
    int64_t started, profiles, mode, cpu_period, wall_period;
    int64_t heap_rate; /* 0 if it adapts */
    int64_t cpu_count;
    int64_t rank, rank_count; /* The count is 0 if the launcher gave none. */
    int64_t no_source;        /* Reports leave source text out. */
    const char *command, *program, *host, *version;
    const char *job;          /* "" unless the run is one rank of an MPI or Slurm job */
    const char *picked_ranks; /* as given to --ranks */
    const char *known_leaks;  /* patterns for functions, a line each */
};

struct module_record {
    int64_t id, start, end, offset;
    int64_t quality; /* enum module_quality */
    const char *path, *build_id;
};

struct function_record {
    int64_t id, start_line;
    const char *name, *system_name, *file;
    /* Where it is declared, as FOLDER/FILE:LINE:COLUMN or a part of that, if others elsewhere may
     * have its name and parameters; else "". */
    const char *home;
};

/* `outer` is the line at which the function was inlined. */
struct line_record {
    int64_t id, function, line, outer;
};

/* Defined when first seen, and again with `line` once its name is found. */
struct frame_record {
    int64_t id, module, address, line;
    int64_t named; /* 0 if it is called module+0xSTART */
};

struct stack_record {
    int64_t id, caller, frame;
};

/* The pid and tid of the stand-in for all ended processes of one name, in a segment's opening. */
enum { ID_OF_THE_ENDED = -1 };

/* A process image: an exec begins a new one with the same pid. */
struct process_record {
    int64_t id, pid, parent, began;
    int64_t engines;      /* a bit for each enum engine_kind that served it */
    int64_t heap_visible; /* whether the agent saw its allocator */
    int64_t runtimes;     /* a bit for each that it ran, by its place in runtime/runtime.c */
    int64_t is_fork;      /* It still runs its parent's program. */
    const char *name;
    const char *command, *title; /* with secrets masked; the title is one that it gave itself */
};

/* A tid of 0 stands for the process as a whole, or for a runtime's task, which is named after its
 * first function. A record that several share has a `task` of -1 less the number that were seen. */
struct thread_record {
    int64_t id, process, tid, task;
    const char *name;
};

/* A set of the user's labels, as a list. */
struct label_record {
    int64_t id, next;
    const char *key, *value;
};

/* Heap blocks of about one size from one place. `phase` is the ordinal of a marker with the name
 * of the phase in force. */
struct site_record {
    int64_t id, thread, stack, labels, phase, size_class;
    int64_t fate;           /* enum block_fate */
    const char *phase_name; /* for when that marker has been dropped */
};

/* The key of a label, with the size, on a block that a runtime divides among unseen objects. */
#define ARENA_LABEL "arena_bytes"

/* The size class of a site that holds its process's totals, which the others share out. Its live
 * figures are 0 where they were not measured. */
enum { SIZE_CLASS_OF_TOTALS = -1 };

struct cpu_record {
    int64_t thread, stack, labels, weight;
    int64_t samples; /* 0 for time known only from the kernel's accounts */
    int64_t in_kernel;
    int64_t
        duration; /* For such time: the stretch before the record's time in which it was used. */
};

/* A stretch of one thread's life that ends at the record's time. */
struct wall_record {
    int64_t thread, stack, labels, duration, state, descriptor;
    int64_t total; /* If not 0, the time that tasks which share a record spent within it. */
};

/* The live figures are absolute; the others are what was added since the site's last record.
 * A segment opens with a RECORD_HEAP_STATE for each site, in which they count from the start. */
struct heap_record {
    int64_t site, live_objects, live_bytes, live_error;
    int64_t objects, bytes, error, brief_objects, samples;
};

/* The heap records so far describe one moment, at which the live processes held `bytes`. The peak
 * is the moment of the highest `rank`, which is `bytes` if it is 0. */
struct heap_total_record {
    int64_t bytes, rank;
};

/* A process's resident memory. `heap` is its live heap, `mapped` the resident part of its own
 * anonymous mappings, and `highest` the kernel's high-water mark. */
struct resident_record {
    int64_t process, anonymous, files, shared, heap, mapped, highest;
};

/* The anonymous mappings made by one stack, as of the next resident record of that process. */
struct mapped_record {
    int64_t process, stack, size, resident;
};

/* Ends the phase in force and begins the next, or none if the name is "". The counts are exact
 * totals since the start; `live` is the heap now and `peak` its height since the last marker. */
struct phase_record {
    int64_t ordinal, objects, bytes, live, peak;
    const char *name;
};

/* A garbage collection that ended at the record's time, and stopped the program for `pause`. */
struct collection_record {
    int64_t process, pause;
};

struct process_end_record {
    int64_t process;
};

struct warning_record {
    int64_t code;
    const char *text;
};

/* `user` and `system` are the kernel's account of the whole tree. */
struct end_record {
    int64_t ending, status, user, system, peak_resident;
};

/* The engine chosen at the start. `refusal` says why perf was not, if it was tried. */
struct engine_record {
    int64_t engine, sees_kernel;
    const char *refusal;
};

/* A CUDA stream or an OpenCL queue. `number` is the process's own, and `device` is an ordinal. */
struct gpu_stream_record {
    int64_t id, process, api, device, number;
    const char *device_name;
};

/* One kernel or kind of transfer, launched from one place. The leaf of the stack is `name`, and
 * `system_name` is that before demangling. */
struct gpu_site_record {
    int64_t id, thread, stack, labels, kind;
    const char *name, *system_name;
};

/* An operation that ended at the record's time. It began `delay` after the start of the call that
 * launched it, and that call took `host_time`. */
struct gpu_record {
    int64_t site, stream, duration, delay, host_time, bytes;
    int64_t grid[3], block[3];
    int64_t graph;        /* the CUDA graph of which it is a node, or 0 */
    int64_t instructions; /* plus one; 0 if they were not counted */
};

/* Adds to the two columns of a profile that needs no record of its own. For an event, `amount` is
 * its occurrences and `count` is a cpu_record's `samples`. */
struct sample_record {
    int64_t thread, stack, labels, kind, amount, count;
};

/* Waiting time, charged to the thread and stack that caused it. It counts wholly at its own time.
 * A runtime adds one with capture_add; only `thread`, `stack`, `cause` and `amount` are needed. An
 * unknown cause has the stack FRAME_UNKNOWN, and the `whole_thread` of the waiter's process. */
struct blame_record {
    int64_t thread, stack, labels;
    int64_t cause;         /* enum wait_cause */
    int64_t amount, count; /* nanoseconds, and the sightings or events behind them */
    int64_t lock;          /* a frame that is named after it */
    int64_t waiter, waiter_stack;
    int64_t is_idle; /* It seems a wait for work, and counts only if its stack shows a lock. */
};

/* `waiter` was held up by `waker` for most of the `duration` that ends at the record's time. */
struct wake_record {
    int64_t waiter, waker, duration;
};

/* One thread of a cycle, which waits for `holder`. It is repeated while the cycle lasts. A record
 * without a thread withdraws the cycle. */
struct deadlock_record {
    int64_t cycle, thread, stack, cause, lock, holder;
    int64_t since; /* counted like a record's time */
};

enum scan_outcome { SCAN_DONE = 1, SCAN_FAILED, SCAN_MISSED /* The process ended without one. */ };

/* A search of one process for lost memory. It held the process for `hold`, and copied `copied`
 * bytes, in which `blocks` were in use. What it found follows, and replaces what the last found. */
struct scan_record {
    int64_t process, outcome, blocks, copied, hold, duration;
    const char *reason; /* for a failure; it speaks of the process as "it" */
};

struct lost_record {
    int64_t site, objects, bytes, error;
};

struct record {
    enum record_type type;
    int64_t time;
    union {
        int64_t id; /* of any definition */
        struct run_record run;
        struct module_record module;
        struct function_record function;
        struct line_record line;
        struct frame_record frame;
        struct stack_record stack;
        struct process_record process;
        struct thread_record thread;
        struct label_record label;
        struct site_record site;
        struct cpu_record cpu;
        struct wall_record wall;
        struct heap_record heap;
        struct heap_total_record heap_total;
        struct resident_record resident;
        struct mapped_record mapped;
        struct phase_record phase;
        struct collection_record collection;
        struct process_end_record process_end;
        struct warning_record warning;
        struct end_record end;
        struct engine_record engine;
        struct gpu_stream_record gpu_stream;
        struct gpu_site_record gpu_site;
        struct gpu_record gpu;
        struct sample_record sample;
        struct scan_record scan;
        struct lost_record lost;
        struct blame_record blame;
        struct wake_record wake;
        struct deadlock_record deadlock;
    };
};

enum { RECORD_MAX_TEXT = 1 << 16, RECORD_MAX_REFERENCES = 6 };

/* Times are stored as differences: `clock` is the previous record's, and is updated. Texts are cut
 * to RECORD_MAX_TEXT bytes, and NULL is "". */
void record_encode(const struct record *record, int64_t *clock, struct buffer *out);
/* The texts point into the input. A type that this version lacks is given as 0. */
bool record_decode(struct cursor *in, int64_t *clock, struct record *record);

struct reference {
    enum record_type type;
    int64_t id;
};

/* The definitions that the record names. Returns their count. */
size_t record_references(const struct record *record,
                         struct reference references[RECORD_MAX_REFERENCES]);

const char *engine_name(enum engine_kind engine);
const char *gpu_api_name(enum gpu_api api);
const char *gpu_kind_name(enum gpu_kind kind);
const char *thread_state_name(enum thread_state state);
const char *wait_cause_name(enum wait_cause cause);
const char *descriptor_kind_name(enum descriptor_kind kind);

#endif
