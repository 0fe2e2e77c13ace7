/* The memory that the recorder shares with the agents that have the same rights: a header, a
 * counter slot for each thread, and the ring. The recorder creates it, and believes nothing in it.
 */
#ifndef VIGIL_WIRE_SHARED_H
#define VIGIL_WIRE_SHARED_H

#include "wire/ring.h"
#include "wire/sampling.h"
#include "wire/slot.h"
#include "wire/watches.h"

/* Holds a session_name of wire/handover.h. */
#define SESSION_VARIABLE "VIGIL_SESSION"
/* Replaces it when the agent added both variables to an exec, and so must remove them. */
#define HIDDEN_SESSION_VARIABLE "VIGIL_HIDDEN_SESSION"
/* Comes with it where LD_PRELOAD was set already, so that two variables are always added. */
#define PADDING_VARIABLE "VIGIL_PADDING"
#define SHARED_NAME_PREFIX "vigil-"
#define AGENT_FILE_NAME "libvigil.so"

/* Changes with any layout in src/wire: an agent of another build stays dormant. */
#define SHARED_MAGIC UINT64_C(0x766967696c000009)

enum {
    SLOT_COUNT = 16384,
    SHARED_HEADER_SIZE = 24576,
    ANSWER_PLACES = 256,
};

/* The name of the socket for such requests as src/wire/requests.h has, and the proof that one comes
 * from the profiled tree. */
struct request_key {
    uint64_t name, secret;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): busy fields have cache lines apart. */
struct shared_header {
    uint64_t magic;
    uint32_t cell_bits;
    uint32_t heap_on, wants_scan;
    uint32_t gpu;             /* the bits of wire/gpu.h */
    uint64_t fixed_heap_rate; /* 0 if it adapts */
    uint64_t pid_namespace;   /* the recorder's, by inode */
    int64_t timer_period, kernel_tick;
    _Atomic uint32_t timers_on, timers_for_interpreters;
    _Atomic uint32_t offers_perf; /* to the programs that timers cannot sample */
    /* The tid of a recorder's thread. The kernel clears it when that dies: it is a robust futex. */
    _Atomic uint32_t recorder_alive;
    _Atomic uint32_t files_written;
    _Atomic uint32_t outlives_owner; /* It goes on after the process that called vigil_start. */
    uint32_t is_on_demand; /* It writes only the files that the gperftools library asks for. */
    struct request_key request_key;

    _Alignas(64) _Atomic uint32_t doorbell; /* a futex: 1 asks the recorder to read the ring */
    _Atomic uint32_t last_image;
    _Atomic uint32_t forks_under_way; /* whose children have not said hello; one that fails stays */
    _Atomic uint64_t lost_cpu, lost_messages;
    _Atomic uint32_t last_ticket, answered[ANSWER_PLACES];

    /* The whole tree adapts together, so that many short processes are cheap too. */
    _Alignas(64) struct pace heap_pace;

    struct ring_state ring;
    _Alignas(64) struct watches watches;

    _Atomic uint32_t slots_reached; /* No slot from here on has been used. */
    _Atomic uint64_t slots_taken[SLOT_COUNT / 64];
};

_Static_assert(sizeof(struct shared_header) <= SHARED_HEADER_SIZE,
               "the header has outgrown its room");

static inline struct thread_slot *shared_slots(struct shared_header *header)
{
    return (struct thread_slot *)((char *)header + SHARED_HEADER_SIZE);
}

static inline size_t shared_size(unsigned cell_bits)
{
    return SHARED_HEADER_SIZE + SLOT_COUNT * sizeof(struct thread_slot) + ring_area_size(cell_bits);
}

static inline struct ring shared_ring(struct shared_header *header, unsigned cell_bits)
{
    return ring_at(&header->ring, shared_slots(header) + SLOT_COUNT, cell_bits);
}

static inline size_t shared_slots_reached(struct shared_header *header)
{
    const uint32_t reached = atomic_load_explicit(&header->slots_reached, memory_order_relaxed);

    return reached < SLOT_COUNT ? reached : SLOT_COUNT;
}

static inline void shared_release_slot(struct shared_header *header, size_t index)
{
    atomic_store(&shared_slots(header)[index].image, 0);
    atomic_fetch_and(&header->slots_taken[index / 64], ~(UINT64_C(1) << index % 64));
}

struct allocation_totals {
    uint64_t objects, bytes;
};

static inline struct allocation_totals shared_allocation_totals(struct shared_header *header)
{
    const volatile struct thread_slot *slots = shared_slots(header);
    struct allocation_totals totals = {0};

    for (size_t i = shared_slots_reached(header); i-- > 0;) {
        totals.objects += slots[i].objects;
        totals.bytes += slot_bytes(&slots[i]);
    }
    return totals;
}

#endif
