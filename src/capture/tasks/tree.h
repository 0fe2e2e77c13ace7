/* The live processes and threads. Perf events, agents and scans of /proc all report to it, in any
 * order and more than once. */
#ifndef VIGIL_CAPTURE_TASKS_TREE_H
#define VIGIL_CAPTURE_TASKS_TREE_H

#include "capture/capture.h"
#include "capture/tasks/proc.h"
#include "capture/tasks/thread_files.h"
#include "runtime/runtime.h"
#include "symbols/address_space.h"

enum { NAME_SIZE = 64 };

/* The scheduler's counters for a thread. */
struct schedule {
    int64_t run, wait, switches;
};

struct thread {
    struct process *process;
    size_t index, index_in_process;
    int64_t id, labels;
    pid_t tid, local_tid;
    char name[NAME_SIZE];

    struct thread_files files;
    struct schedule schedule; /* as last read */
    struct schedule visited;  /* as of the last visit; the tracer reads it in between */
    int64_t next_visit, idle_since, process_clock_at_visit, unexplained_at_visit;
    int64_t glances_until, samples_at_glance; /* while it runs without a break */
    struct {
        int64_t since, blocked; /* `blocked` is its life less its counters, as of then */
    } steady;                   /* It has run, and hardly waited for anything but a CPU. */
    int64_t left_at;            /* when it said that it was ending */
    int64_t gone_at; /* when it was found gone; its last events may still be on their way */

    int64_t cpu_accounted, accounted_at_sample;
    double towards_kept; /* While samples are thinned, one is kept each time that it passes 1. */
    double kept_place;   /* of the next one within its step */
    struct {
        int64_t stack, labels, among; /* `among` is the weight of them all */
    } drawn_hit;                      /* one of its timer's hits, by weight */
    bool is_tail_shared;
    /* For noticing an engine that delivers nothing. */
    int64_t run_at_sample, user_when_suspected;
    uint64_t perf_branch; /* whose samples count */
    bool is_left_to_perf, is_left_to_ptrace, is_traced, is_being_stopped;
    int64_t run_when_traced;

    struct thread_wall *wall;
    struct waiter *waiter; /* NULL until it waits for another, or another for it */
    struct stack_shadow *shadow;
};

/* Its texts are NULL until they are known. */
struct command_line {
    char *command, *title, *pending;
    bool is_seen_apart; /* The pending one has several arguments. */
    int64_t next_read;
};

struct process {
    size_t index;
    pid_t pid, parent_pid;
    ARRAY(struct thread *) threads;
    bool has_perf;   /* on every thread, so that its forks, execs and mappings are reported */
    bool is_foreign; /* in another pid namespace */
    struct {
        int64_t harmless_filters; /* as its agent or an ancestor's found them */
        uint64_t size_seen; /* of its address space, when that was last searched for a queue */
        bool has_queue, is_left_alone;
        int64_t untouched_until; /* on its first thread's CPU clock */
    } tracing;

    struct {
        int64_t clock;          /* of its CPU time, if the poller's latest pass read that */
        int64_t next_clock;     /* It is not read before. */
        int64_t still_since;    /* No thread has run since then; 0 if that is not known. */
        int64_t unexplained;    /* that clock less its threads' counters, plus one; or 0 */
        int64_t searched;       /* the least of that since the last search for a riser */
        int64_t next_search;    /* not before */
        size_t sleepers;        /* among its threads */
        int64_t passes;         /* in a row that found every thread idle */
        int64_t seen_at, until; /* while its threads are left unvisited */
        bool is_passed_over;    /* by the latest pass, so the rest is of an earlier one */
    } rest;

    /* The current image. */
    struct process_record record;
    char name[NAME_SIZE];
    int64_t whole_thread; /* the record that stands for no thread in particular */
    ARRAY(int64_t) thread_ids;
    bool has_records, has_ended;
    uint32_t image;  /* the agent's number for it, or 0 */
    uint32_t memory; /* the channel's number for the one that its agent last wrote in */
    struct command_line line;
    bool has_timers, has_agent_left;
    uint64_t agent_start, agent_end, stack_start;
    uint64_t postponed_start;    /* the stack_start that /proc showed while messages were unread */
    int64_t stack_start_read_at; /* if it is from /proc, which can be ahead of the agents' ring */
    struct address_space *space;
    bool space_is_known;
    int64_t next_maps_read;
    struct process_heap *heap;
    struct process_resident *resident;
    void *runtimes[RUNTIME_LIMIT]; /* the state of each, or NULL */
    struct process_gpu *gpu;

    struct cpu_account {
        int64_t base, system_base; /* used before the recording began */
        int64_t used, system;      /* since then, as last read */
        int64_t accounted, shown_as_kernel, threads_begun;
        int64_t threads_used; /* by those that said so as they ended; -1 once one has not */
        int64_t last_thread_end;
        int64_t spare_samples; /* their weight, less the run time that wall.c gave to stacks */
        bool is_final;
    } cpu;
};

struct tree {
    ARRAY(struct process *) processes;
    ARRAY(struct thread *) threads;
    struct map by_pid, by_tid, by_image;
    int64_t root; /* the pid of the command */
};

enum tree_event {
    THREAD_BEGAN,
    THREAD_EXECUTES, /* It is about to get new code. */
    THREAD_ENDS,
    PROCESS_ENDS, /* before its threads do */
    CODE_ENDS,    /* at an exec, or after the last thread */
    IMAGE_LEAVES, /* Its end is about to be recorded, though its last frees may still follow. */
    IMAGE_ENDS,   /* No later record will name it. */
    AGENT_ENDS,   /* `image` is about to lose its meaning. This one has no time. */
};

/* The event says which of the two functions it has. */
struct listener {
    enum tree_event event;
    void (*of_thread)(struct capture *capture, struct thread *thread, int64_t time);
    void (*of_process)(struct capture *capture, struct process *process, int64_t time);
};

/* In capture/listeners.c. */
extern const struct listener listeners[];
extern const size_t listener_count;

static inline struct process *tree_process(const struct tree *tree, pid_t pid)
{
    return map_get_pointer(&tree->by_pid, (uint64_t)pid);
}

/* Whether what was read from its memory at that time must still hold. */
static inline bool process_is_as_it_was(const struct process *process, int64_t time)
{
    return process->rest.still_since && time >= process->rest.still_since;
}

static inline struct thread *tree_thread(const struct tree *tree, pid_t tid)
{
    return map_get_pointer(&tree->by_tid, (uint64_t)tid);
}

/* These return the one already known, if there is one. `parent` may be NULL. With `is_fork`, the
 * child gets its parent's name and code; else those are read when needed. */
struct process *process_begin(struct capture *capture, pid_t pid, const struct process *parent,
                              bool is_fork, int64_t time);
struct thread *thread_begin(struct capture *capture, struct process *process, pid_t tid,
                            int64_t time);

/* Begins a new image with no code, and one thread. */
void process_exec(struct capture *capture, struct process *process, const char *name, int64_t time);
/* Whether /proc already shows a later image, so that what was just read there is not this one's. */
bool process_has_moved_on(const struct process *process, pid_t tid);
void process_rename(struct capture *capture, struct process *process, const char *name);
void thread_rename(struct capture *capture, struct thread *thread, const char *name);
void process_bind_image(struct capture *capture, struct process *process, uint32_t image);
void process_note_engine(struct capture *capture, struct process *process, enum engine_kind engine);
/* For a child that still runs its parent's image, and so has its agent. */
void process_share_sight(struct capture *capture, struct process *process,
                         const struct process *parent);
/* Call it after changing `record`. */
void process_redefine(struct capture *capture, struct process *process);

/* Records the end of the image, though its last frees may still follow. */
void process_leave(struct capture *capture, struct process *process, int64_t time);
/* These free their subject. The process stays when its last thread ends. */
void thread_end(struct capture *capture, struct thread *thread, int64_t time);
void process_end(struct capture *capture, struct process *process, int64_t time);

/* Ends what is left, and frees the tree. */
void tree_close(struct capture *capture, int64_t time);

#endif
