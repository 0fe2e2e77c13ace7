/* A language's runtime, in as much as it needs more than machine code does. Each is a folder here
 * and a row in runtime.c, and fills in only the members that it has a use for. */
#ifndef VIGIL_RUNTIME_RUNTIME_H
#define VIGIL_RUNTIME_RUNTIME_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct capture;
struct image;
struct module;
struct names;
struct owner;
struct process;
struct rule;
struct thread;
struct unwound;
struct wait;
struct stack_copy;
struct walk;

/* When a stack was taken: by the agent, in a signal or in a call; or from outside. */
enum stack_moment { MOMENT_OF_TIMER, MOMENT_OF_CALL, MOMENT_AT_REST };

/* What a thread is to a runtime that is starting. A keeper lasts as long as its process, runs none
 * of the program, and does not mind a sleep that is cut short. */
enum birth { BIRTH_OTHER, BIRTH_OF_KEEPER, BIRTH_AFTER_START };

struct runtime {
    const char *name;
    const char *task;  /* its word for what it runs on threads, and the key of their label */
    bool has_own_heap; /* It does not use malloc. */
    const char *const *collector; /* the functions under which it collects garbage, up to a NULL */
    /* The language whose objects the file at this path keeps out of Vigil's sight, or NULL. */
    const char *(*hides_heap)(const char *path);
    /* A function that gives it away in a file where `probe` failed, and what to say of that file.
     */
    const char *telltale, *if_unprobed;

    /* For each module. `code` is what `probe` or `adopt` returned. The naming thread calls `names`
     * while the recorder's calls the rest. Addresses are the module's own. */

    /* NULL unless the file holds this runtime. */
    void *(*probe)(const struct image *image);
    void (*release)(void *code);
    /* These two are false for an address that is left to the file's own tables. */
    bool (*rule)(void *code, uint64_t address, struct rule *rule);
    bool (*names)(void *code, uint64_t address, struct names *names);
    /* Takes the step for a rule of a kind from RULE_RUNTIME on; see unwind/walk.h. */
    int (*step)(struct walk *walk, const struct rule *rule);

    /* For the code without a file, which is one module in each process. One runtime has these. */

    /* `parent` is the code that a fork inherited, or NULL. */
    void *(*adopt)(pid_t pid, void *parent);
    /* The process has ended, but names are still to be asked for. */
    void (*close)(void *code);
    /* Changes whenever new code lies at an old address, as of runtimes_moment. */
    uint64_t (*reuses)(void *code);
    /* What `names` will know the code by that lay at the address then. */
    uint64_t (*place)(void *code, uint64_t address);
    /* Whether a name that `names` gave as provisional may still change. */
    bool (*is_pending)(void *code, uint64_t place);

    /* For each process image that maps a file of this runtime. `state` is what `attach` returned,
     * which is never NULL. `bias` is added to the module's addresses. */

    void *(*attach)(struct capture *capture, struct process *process, struct module *module,
                    uint64_t bias);
    /* Whether `merge` has frames to add, which it can only in a stack_moment. */
    bool (*interprets)(const void *state);
    /* The tail of a message from its part of the agent, which may change while it is read. */
    void (*hear)(void *state, struct thread *thread, const void *bytes, size_t size);
    /* The stack with its own frames among the native ones, valid until the next call. */
    const struct unwound *(*merge)(void *state, struct thread *thread, enum stack_moment moment,
                                   const struct unwound *native);
    /* Finishes, if it can, a stack that is cut where the runtime changed stacks. Returns what tells
     * that change from others, or 0 if the cut is elsewhere. */
    uint64_t (*cross)(void *state, const struct stack_copy *copy, struct unwound *unwound);
    /* Whether the futex belongs to a lock on the whole interpreter. `holder` may become 0. */
    bool (*is_gil)(void *state, struct thread *thread, uint64_t futex, pid_t *holder);
    /* The thread's labels with its own added, for the CPU sample whose stack was added last. */
    int64_t (*label)(void *state, struct thread *thread, int64_t stack);
    /* May give a thread's sample or wait to a task, and complete its stack, which is the last that
     * was added. */
    void (*claim)(void *state, struct thread *thread, struct wait *wait);
    /* A thread gave this much of its time to an owner, or took it back. */
    void (*credit)(void *state, const struct owner *owner, int64_t amount);
    /* After each visit to the threads. */
    void (*poll)(void *state, int64_t now);
    /* Records what it has held back, because the recording up to `now` is about to be read. */
    void (*flush)(void *state, int64_t now);
    /* After the threads' time has been given out. Frees `state`. */
    void (*detach)(void *state, int64_t time);

    /* For a runtime with a heap of its own, which `poll` reads too; see capture/tasks/holds.h. */

    /* Unless it is urgent, it may be left out to bound the cost. */
    void (*read_heap)(void *state, bool is_urgent);
    /* The first thread has made another, and both are stopped. */
    enum birth (*see_birth)(void *state);
    /* Its keeper, once; else 0. */
    pid_t (*take_keeper)(void *state);
};

enum { RUNTIME_LIMIT = 4 };

/* NULL after the last. */
extern const struct runtime *const runtimes[RUNTIME_LIMIT];

/* The runtime in a file, or NULL. The image must be guarded. */
const struct runtime *runtime_probe(const struct image *image, void **code);
const struct runtime *runtime_of_generated_code(void);
/* For a function in a file that has no runtime: `if_unprobed`, or NULL. */
const char *runtime_advice_on(const char *function);
bool file_has_own_heap(const char *path);

/* When the stacks that come next were taken, since an address can change its meaning. 0 is now. */
void runtimes_set_moment(int64_t time);
int64_t runtimes_moment(void);

/* For reports. A `set` has a bit for each place in `runtimes`. The first gives a name, or NULL. */
const char *runtime_with_own_heap(uint64_t set);
const char *runtime_task_word(uint64_t set);
bool is_task_word(const char *word);
bool is_collector_function(const char *name);
const char *language_with_hidden_heap(const char *path);

/* Each of these calls its namesake in the runtimes of the process, or of every process. */
bool runtimes_interpret(struct capture *capture, struct process *process);
void runtimes_hear(struct capture *capture, struct thread *thread, const void *bytes, size_t size);
const struct unwound *runtimes_merge(struct capture *capture, struct thread *thread,
                                     enum stack_moment moment, const struct unwound *native);
uint64_t runtimes_cross(struct process *process, const struct stack_copy *copy,
                        struct unwound *unwound);
bool runtimes_is_gil(struct thread *thread, uint64_t futex, pid_t *holder);
int64_t runtimes_label(struct capture *capture, struct thread *thread, int64_t stack);
void runtimes_claim(struct capture *capture, struct thread *thread, struct wait *wait);
void runtimes_credit(struct process *process, const struct owner *owner, int64_t amount);
void runtimes_poll(struct capture *capture, int64_t now);
void runtimes_flush(struct capture *capture, int64_t now);
void runtimes_detach(struct capture *capture, struct process *process, int64_t time);
void runtimes_read_heap(struct capture *capture, struct process *process, bool is_urgent);
enum birth runtimes_see_birth(struct capture *capture, struct process *process);
pid_t runtimes_take_keeper(struct process *process);

#endif
