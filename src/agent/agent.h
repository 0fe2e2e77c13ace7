/* The agent runs inside the profiled program, and only copies facts into the recorder's ring.
 *
 * Everything in this folder keeps errno, takes no lock, allocates nothing with malloc, and waits
 * only for a live recorder and for a bounded time. With no recorder it passes every call through.
 */
#ifndef VIGIL_AGENT_AGENT_H
#define VIGIL_AGENT_AGENT_H

#include "wire/handover.h"
#include "wire/messages.h"

#include <errno.h>
#include <limits.h>

#define EXPORT __attribute__((visibility("default")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

static inline void restore_errno(const int *saved)
{
    errno = *saved;
}

/* Puts errno back when the block is left. */
#define KEEP_ERRNO() __attribute__((cleanup(restore_errno), unused)) const int kept_errno = errno

extern void *__libc_stack_end;

#pragma GCC visibility push(hidden)

/* The connection to one recorder. Settings are copied, out of reach of a scribble. */
struct link {
    struct shared_header *header;
    struct ring ring;
    bool heap_on, timers_on;
    uint32_t gpu;
    uint64_t fixed_heap_rate;
    int64_t timer_period, kernel_tick;
    char session[SESSION_TEXT_SIZE];
};

struct agent {
    _Atomic(const struct link *) link; /* NULL while dormant */
    /* In a page that a fork wipes, so that even a child that skips the fork handlers notices. */
    _Atomic uint32_t *image;
    uint32_t pid;
    uintptr_t first_thread; /* its pthread_t, or 0 if another thread loaded the agent */
    bool in_recorder_namespace;
    bool has_go_runtime;
    bool files_written; /* by the recorder that it left last */
    char path[PATH_MAX];
};

struct agent_thread {
    struct thread_slot *slot; /* never NULL */
    uint32_t slot_image;      /* the image for which `slot` was taken */
    uint32_t image, tid;
    bool ended;
    uint64_t heap_rate, random;
    int64_t last_time;
    uintptr_t stack_top, stack_proved, stack_floor;
};

extern struct agent agent;
extern __thread struct agent_thread this_thread __attribute__((tls_model("initial-exec")));

static inline const struct link *agent_link(void)
{
    return atomic_load_explicit(&agent.link, memory_order_acquire);
}

/* session.c */
void agent_initialize(void);
void agent_join(struct shared_header *header, const char *session);
void agent_leave(void);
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

/* modules.c */
void modules_survey(void);
void modules_send(bool all);
bool is_allocator_code(const void *address);

/* threads.c */
void threads_initialize(void);
/* Makes sure that the thread's slot and timer are given back when it ends. */
void thread_watch_end(void);

/* environment.c */
/* The session named in the environment, or NULL. Removes what an exec wrapper added. */
const char *environment_take_session(void);
/* `list`, if not NULL, goes before the value. */
void environment_set(const char *name, const char *list, const char *value);
/* Valgrind's memcheck would report the copying of stacks as the program's errors. */
bool environment_has_memcheck(void);

/* host.c */
void gpu_invite_plugins(void);
/* Has them report what has finished. With `is_abrupt` it is async-signal-safe. */
void gpu_flush_plugins(bool is_abrupt);

/* library.c */
void library_start_from_environment(void);
void library_stop_at_exit(void);
bool library_is_owner(void);

#pragma GCC visibility pop

#endif
