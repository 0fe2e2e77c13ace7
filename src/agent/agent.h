/* The agent runs inside the profiled program, and only copies facts into the recorder's ring.
 *
 * Everything in this folder keeps errno, takes no lock, allocates nothing with malloc, and waits
 * only for a live recorder and for a bounded time. With no recorder it passes every call through.
 *
 * It loads under any glibc and under musl, so it names no library and no version, and takes from
 * libc only what libvigil.imports lists. It makes its own calls through wire/system/calls.h. */
#ifndef VIGIL_AGENT_AGENT_H
#define VIGIL_AGENT_AGENT_H

#include "arch/own_thread.h"
#include "base/clock.h"
#include "wire/handover.h"
#include "wire/messages.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <sys/mman.h>

#define EXPORT __attribute__((visibility("default")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

static inline void restore_errno(const int *saved)
{
    errno = *saved;
}

/* Puts errno back when the block is left. */
#define KEEP_ERRNO() __attribute__((cleanup(restore_errno), unused)) const int kept_errno = errno

#pragma GCC visibility push(hidden)

/* The connection to one recorder. Settings are copied, out of reach of a scribble. */
struct link {
    struct shared_header *header;
    struct ring ring;
    bool heap_on, wants_scan, wants_timers;
    uint32_t gpu;
    uint64_t fixed_heap_rate;
    int64_t timer_period, kernel_tick;
};

struct agent {
    _Atomic(const struct link *) link; /* NULL while dormant */
    /* In a page that a fork wipes, so that even a child that skips the fork handlers notices. */
    _Atomic uint32_t *image;
    uint32_t pid;
    struct session_name session;
    uint64_t tracer;        /* as it joined: a pid, or 0 */
    uintptr_t first_thread; /* its descriptor, or 0 if another thread loaded the agent */
    uintptr_t stack_start;  /* of that thread */
    unsigned long capabilities, signal_frame_size; /* from the kernel; 0 if it does not say */
    bool is_musl;
    bool in_recorder_namespace;
    bool has_go_runtime;
    bool files_written; /* by the recorder that it left last */
    char path[PATH_MAX];
};

struct agent_thread {
    /* Never NULL. The second is the idle one unless the allocator is glibc's. */
    struct thread_slot *slot, *glibc_slot;
    /* The image for which `slot` was taken, and the memory in which. */
    uint32_t slot_image;
    const struct shared_header *slot_header;
    uint32_t image, tid;
    bool ended;
    uint64_t heap_rate, random;
    int64_t last_time;
    uintptr_t stack_top, stack_proved, stack_floor;
};

extern struct agent agent;
extern __thread struct agent_thread this_thread;

static inline const struct link *agent_link(void)
{
    return atomic_load_explicit(&agent.link, memory_order_acquire);
}

/* A raw clone can make a child whose thread-local storage is blank. Whatever such a child may call
 * asks this before it touches any, errno included. */
static inline bool thread_has_storage(void)
{
    return machine_thread_descriptor(agent.capabilities);
}

/* session.c */
void agent_initialize(void);
void agent_join(struct shared_header *header, const struct session_name *session, bool is_alone);
/* Goes on in another shared memory of the same recorder. */
void agent_move(struct shared_header *header);
/* Does nothing unless that is still the link. */
void agent_leave(const struct link *link);
bool agent_holds(const void *code);
/* False if it is not known. */
bool agent_has_one_thread(void);
/* The current image, which is announced first if it is new; 0 while another thread does that. */
uint32_t agent_image(const struct link *link);
/* True in the child of a vfork, which runs in its parent's memory. */
bool agent_is_borrowed(void);

/* send.c */
enum patience { DROP_IF_FULL, WAIT_IF_FULL };

struct outgoing {
    const struct link *link;
    struct ring_claim claim;
};

/* Room for a message of `size` and its tail, with the head filled in; or NULL. */
void *message_begin(enum message_type type, size_t size, size_t tail, enum patience patience,
                    struct outgoing *outgoing);
void message_finish(const struct outgoing *outgoing);
uint32_t thread_id(uint32_t image);
uint64_t thread_random(void);
/* -1 if a sandbox forbids reading it. */
int64_t cpu_clock_read(bool is_of_thread);

/* memory.c */
/* Zeroed memory, or NULL. */
void *memory_map(size_t size);
void memory_unmap(void *memory, size_t size);
/* For what was mapped in another way. */
void memory_adopt(void *memory, size_t size);
/* Puts private zeros in its place. */
bool memory_blank(void *memory, size_t size);

/* exec.c */
/* For syscall(SYS_execve). */
int exec_raw(const char *path, char *const arguments[], char *const environment[]);

/* arguments.c. Only before main, since a program may change them. */
void arguments_send(void);

/* children.c */
void children_note_status(pid_t child, int status);

/* loader/checkers.c */
bool checker_is_present(void);

/* loader/modules.c */
bool module_holds(const struct dl_phdr_info *module, const void *address);
void modules_survey(void);
void modules_send(bool all);
bool is_allocator_code(const void *address);
/* Whether dlsym is sure to find the allocator's function of that name, or the agent's: with
 * RTLD_NEXT from the code at `after`, or with RTLD_DEFAULT if that is NULL. */
bool search_ends_in_allocator(const char *name, const void *after, bool is_libc);

/* threads.c */
void threads_initialize(void);
/* Makes sure that the thread's slot and timer are given back when it ends. */
void thread_watch_end(void);

/* environment.c */
/* Finds the session that the environment names, and removes what an exec wrapper added. */
bool environment_take_session(struct session_name *session);
/* Brings the variable up to date with agent.session, for a program that is run behind libc's back.
 */
void environment_update_session(void);
/* For a program whose children pass the exec wrappers by. */
void environment_suit_any_child(void);
/* `list`, if not NULL, goes before the value. */
void environment_set(const char *name, const char *list, const char *value);

/* host.c */
void gpu_invite_plugins(void);
/* Has them report what has finished. With `is_abrupt` it is async-signal-safe. */
void gpu_flush_plugins(bool is_abrupt);

/* library.c */
void library_start_from_environment(void);
void library_stop_at_exit(void);

#pragma GCC visibility pop

#endif
