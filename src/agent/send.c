/* Writing one message in the ring. Async-signal-safe. The callers keep errno. */
#include "agent/agent.h"

#include "agent/heap/heap.h"
#include "agent/loader/real.h"
#include "base/clock.h"

#include <unistd.h>

#define PAUSE (100 * MICROSECOND)
#define LONGEST_WAIT (3 * SECOND)

__thread struct agent_thread this_thread = {.slot = &heap_idle_slot, .glibc_slot = &heap_idle_slot};

/* libc knows it too, and gives it away in the id of the thread's clock. */
static uint32_t find_thread_id(void)
{
    const long id = SYSTEM_CALL(GETTID);
    clockid_t clock;

    if (id > 0)
        return (uint32_t)id;
    return real.pthread_getcpuclockid && real.pthread_getcpuclockid(pthread_self(), &clock) == 0
               ? (uint32_t) ~(clock >> 3)
               : agent.pid;
}

int64_t cpu_clock_read(bool is_of_thread)
{
    struct timespec now = {0};
    const long error = is_of_thread ? SYSTEM_CALL(THREAD_CLOCK, CLOCK_THREAD_CPUTIME_ID, &now)
                                    : SYSTEM_CALL(PROCESS_CLOCK, CLOCK_PROCESS_CPUTIME_ID, &now);

    return error ? -1 : now.tv_sec * SECOND + now.tv_nsec;
}

uint32_t thread_id(uint32_t image)
{
    if (this_thread.image != image) {
        this_thread.tid = find_thread_id();
        this_thread.random = (uint64_t)clock_now() ^ (uint64_t)this_thread.tid << 40;
        this_thread.image = image;
    }
    return this_thread.tid;
}

/* A Weyl sequence through a multiply-and-fold mixer. */
uint64_t thread_random(void)
{
    const uint64_t step = this_thread.random += UINT64_C(0x9e3779b97f4a7c15);
    const __uint128_t product = (__uint128_t)step * (step ^ UINT64_C(0xd1b54a32d192ed03));

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* A message that can wait leaves room for those that cannot. */
static void *claim_politely(size_t size, uint32_t owner, struct outgoing *outgoing)
{
    const struct ring *ring = &outgoing->link->ring;

    return ring_is_nearly_full(ring) ? NULL : ring_claim(ring, size, owner, &outgoing->claim);
}

/* A recorder that is alive but stopped costs one wait, and no more until it moves again. */
static void *wait_for_room(size_t size, uint32_t owner, struct outgoing *outgoing)
{
    static _Atomic uint64_t stalled_at = UINT64_MAX;
    const struct link *link = outgoing->link;
    const int64_t deadline = clock_now() + LONGEST_WAIT;
    void *room = NULL;

    if (atomic_load(&link->ring.state->tail) == atomic_load(&stalled_at))
        return NULL;
    while (!room && session_is_alive(link->header)) {
        const int64_t now = clock_now();

        if (now > deadline || now < 0) {
            atomic_store(&stalled_at, atomic_load(&link->ring.state->tail));
            break;
        }
        session_ring_doorbell(link->header);
        pause_for(PAUSE);
        room = claim_politely(size, owner, outgoing);
    }
    return room;
}

/* A free only needs its time to tell brief blocks from lasting ones, and the coarse clock is
 * quicker. */
static int64_t time_for(enum message_type type)
{
    const int64_t now = clock_read(type == MESSAGE_FREE ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC);

    if (now > this_thread.last_time)
        this_thread.last_time = now;
    return this_thread.last_time;
}

/* A write to a page of the ring that this process has not yet used maps only that page, but a read
 * maps its neighbours too. */
static void map_ahead(const void *room, size_t size)
{
    enum { NEIGHBOURHOOD = 64 << 10 };
    static _Atomic uintptr_t last;
    const uintptr_t end = (uintptr_t)room + size - 1;

    if (end / NEIGHBOURHOOD == atomic_load_explicit(&last, memory_order_relaxed))
        return;
    atomic_store_explicit(&last, end / NEIGHBOURHOOD, memory_order_relaxed);
    (void)*(const volatile char *)end;
}

void *message_begin(enum message_type type, size_t size, size_t tail, enum patience patience,
                    struct outgoing *outgoing)
{
    const struct link *link = agent_link();

    /* It also looks dead if another thread has just moved the process to a new memory. */
    if (link && !session_is_alive(link->header)) {
        agent_leave(link);
        link = agent_link();
    }
    if (!(outgoing->link = link))
        return NULL;

    const uint32_t image = agent_image(link);

    if (!image)
        return NULL;

    const uint32_t tid = thread_id(image), owner = agent.in_recorder_namespace ? tid : 0;
    struct message *message = patience == WAIT_IF_FULL
                                  ? claim_politely(size + tail, owner, outgoing)
                                  : ring_claim(&link->ring, size + tail, owner, &outgoing->claim);

    if (!message && patience == WAIT_IF_FULL) {
        message = wait_for_room(size + tail, owner, outgoing);
        if (!message)
            atomic_fetch_add(&link->header->lost_messages, 1);
    }
    if (message) {
        map_ahead(message, size + tail);
        *message = (struct message){type, image, tid, (uint32_t)tail, time_for(type)};
    }
    return message;
}

void message_finish(const struct outgoing *outgoing)
{
    ring_commit(&outgoing->claim);
    if (outgoing->claim.crowded)
        session_ring_doorbell(outgoing->link->header);
}
