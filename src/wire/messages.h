/* What an agent writes in the ring. Each message begins with `struct message`. */
#ifndef VIGIL_WIRE_MESSAGES_H
#define VIGIL_WIRE_MESSAGES_H

#include "arch/primitives.h"
#include "wire/shared.h"

#include <signal.h>

enum {
    MESSAGE_REGISTERS = MACHINE_SENT_REGISTERS,
    MESSAGE_MAX_STACK = 256 << 10,
    MESSAGE_MAX_NAME = 255, /* of a phase, or of a label's key or value */
    MESSAGE_MAX_PATH = 4095,
    MESSAGE_MAX_ARGUMENTS = 32 << 10,
    TASK_NAME_SIZE = 16,
};

enum message_type {
    MESSAGE_HELLO = 1,
    MESSAGE_MODULE,
    MESSAGE_EXIT,
    MESSAGE_THREAD_BEGIN,
    MESSAGE_THREAD_END,
    MESSAGE_CPU,
    MESSAGE_ALLOCATE,
    MESSAGE_FREE,
    MESSAGE_UNDO_FREE, /* The realloc that this thread last announced has failed. */
    MESSAGE_MAP,
    MESSAGE_UNMAP,
    MESSAGE_PHASE,
    MESSAGE_LABEL,
    MESSAGE_STOP,
    MESSAGE_GPU_CALL, /* wire/gpu.h describes these two */
    MESSAGE_GPU,
    MESSAGE_CONFINEMENT,
    MESSAGE_CRASH,
    MESSAGE_PERF_REQUEST,
    MESSAGE_STOP_AT_EXIT, /* The recorder may answer with shared_header.outlives_owner instead. */
    MESSAGE_EXACT_BLOCK,
    MESSAGE_HEAP_LEVEL,
    MESSAGE_LEAVING,
    MESSAGE_WAKE,      /* wire/watches.h says when */
    MESSAGE_ARGUMENTS, /* They follow, each with its NUL. */
    MESSAGE_RUNTIME,   /* The tail is for the process's runtime, as in wire/python/chain.h. */
    MESSAGE_ARENA,     /* As MESSAGE_ALLOCATE, of a block that stands for the objects in it. */
};

struct message {
    uint32_t type;
    uint32_t image; /* from shared_header.last_image */
    uint32_t tid;   /* in the writer's pid namespace */
    uint32_t tail;  /* how many bytes follow the message's struct */
    int64_t time;
};

enum allocator_sight { ALLOCATOR_SEEN, ALLOCATOR_AHEAD_OF_AGENT, ALLOCATOR_GO };

/* The first message of a process image, after an exec or a fork. */
struct hello_message {
    struct message head;
    uint32_t pid, parent_pid;
    uint32_t forked_from; /* an image, or 0 */
    uint32_t allocator;
    uint32_t has_timers;
    uint32_t traceable_filters; /* as in a confinement_message */
    uint64_t pid_namespace;     /* 0 where there is no /proc */
    int64_t cpu_time;
    uint64_t agent_start, agent_end; /* of its code */
    uint64_t stack_start;            /* as in /proc/PID/stat */
    char name[TASK_NAME_SIZE];
};

enum confinement {
    CONFINED_PARTLY,
    CONFINED_TO_SILENCE,   /* by a filter that would punish the agent's calls */
    CONFINED_OUT_OF_REACH, /* It needed a shared memory of its own, and could not ask for one. */
};

/* Comes before the process changes its rights. Only after CONFINED_PARTLY do others follow. */
struct confinement_message {
    struct message head;
    uint32_t confinement, has_timers;
    uint32_t traceable_filters; /* A ptrace stop is harmless under this many seccomp filters. */
};

/* What timers will not sample. */
enum perf_need { PERF_FOR_PROCESS, PERF_FOR_NEXT_PROGRAM, PERF_FOR_CHILDREN };

/* The sender waits until the ticket stands in shared_header.answered. */
struct perf_request_message {
    struct message head;
    uint32_t need, ticket;
    uint32_t borrower; /* the pid of a vfork's child that sends this in its parent's name, or 0 */
};

/* The signals that a process brings on itself. */
static inline bool is_crash_signal(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS || number == SIGXCPU ||
           number == SIGXFSZ;
}

/* From the parent of the process that died. */
struct crash_message {
    struct message head;
    uint32_t pid, signal; /* The pid is 0 if it is not known. */
};

/* One executable segment. The path follows. */
struct module_message {
    struct message head;
    uint64_t start, end, offset;
    uint32_t build_id_size;
    uint8_t build_id[32];
};

/* Sent when a process leaves through libc. Nothing depends on it but precision. */
struct exit_message {
    struct message head;
    int64_t cpu_time, thread_cpu_time;
};

struct thread_message {
    struct message head;
    int64_t cpu_time;
    char name[TASK_NAME_SIZE];
};

/* With a sequence number, the tail is only the part of the stack that differs from the thread's
 * last such stack. The numbers count up from 1, which is a whole stack. */
struct stack_change {
    uint32_t sequence, depth, offset;
};

/* The stack's bytes follow, from `stack_address` up. */
struct stack_message {
    struct message head;
    uint64_t registers[MESSAGE_REGISTERS];
    uint64_t stack_address;
    uint32_t known_registers;
    struct stack_change shadow;
    /* The last of the bytes may be from elsewhere: the stack that a signal's handler has left, or
     * the far end of a very deep one. */
    uint64_t outer_address, outer_size;
    union {
        struct {
            int64_t weight;
            uint64_t chain_count; /* The tail ends with this many return addresses. */
        } cpu;
        struct {
            uint64_t address, size;
            union {
                uint64_t rate;       /* with which a heap block was drawn */
                uint64_t moved_from; /* for a mapping that mremap made */
            };
            union {
                uint64_t room; /* that the allocator gave the block */
                uint64_t moved_size;
            };
        } block;
        struct {
            uint64_t id;
            uint32_t plugin;
        } gpu;
        struct {
            uint64_t lock, futex;
            uint32_t kind, is_shared; /* The kind is an enum woken. */
        } wake;
    };
};

/* MESSAGE_ALLOCATE at rate 1, cut down to one cell: each cell is a cache line that must cross to
 * the recorder's core. The changed span of the stack follows. */
struct exact_block_message {
    struct message head;
    uint64_t address, size;
    uint64_t frame;  /* both SP and FP */
    uint32_t low_pc; /* The PC is within the agent. */
    struct stack_change shadow;
};

struct release_message {
    struct message head;
    uint64_t address, size;
    uint64_t room, rate; /* of a heap block, as in its stack_message */
};

/* Under --leaks, an exiting thread waits for this long at most, until its slot is no longer held.
 * The frame is both its SP and its FP. */
#define LONGEST_HOLD (30 * SECOND)

struct leaving_message {
    struct message head;
    uint64_t pc, frame, descriptor;
    uint64_t exit_function; /* 0 unless it has come through that */
};

/* Ends a mapping where the agent leaves old copies of the program's stack or registers, and tells a
 * scan that the `size` bytes below it are no root. */
struct seal {
    uint64_t mark, size;
};

static inline uint64_t seal_mark(uint64_t address)
{
    return address ^ SHARED_MAGIC;
}

/* `size` is a multiple of the smallest page. */
static inline void seal_mapping(void *memory, size_t size)
{
    struct seal *seal = (struct seal *)((char *)memory + size) - 1;

    *seal = (struct seal){seal_mark((uintptr_t)seal), size - sizeof *seal};
}

/* Comes before most samples and their frees. */
struct level_message {
    struct message head;
    struct heap_level level;
    uint64_t uncounted; /* at most this was allocated where no slot saw it */
};

/* The name follows. A marker from `vigil phase` has image 0. */
struct phase_message {
    struct message head;
    struct allocation_totals totals;
};

/* The key follows, then the value. An empty value clears the label. */
struct label_message {
    struct message head;
    uint32_t key_size;
};

#endif
