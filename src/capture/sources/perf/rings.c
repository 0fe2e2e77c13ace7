/* Reads perf's rings as one, in order of time. */
#include "capture/sources/perf/state.h"

#include "base/duty.h"
#include "capture/accounts/cpu.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LOST_READING_DUTY = 100 };

bool ring_map(const struct perf *perf, struct perf_ring *ring)
{
    void *memory = mmap(NULL, perf->ring_size + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                        MAP_SHARED, ring->fd, 0);

    if (memory == MAP_FAILED)
        return false;
    ring->page = memory;
    if (!perf->is_ample)
        epoll_ctl(perf->wake_fd, EPOLL_CTL_ADD, ring->fd, &(struct epoll_event){EPOLLIN | EPOLLET});
    return true;
}

void ring_close(const struct perf *perf, struct perf_ring *ring)
{
    if (ring->page)
        munmap(ring->page, perf->ring_size + (size_t)getpagesize());
    if (ring->fd >= 0)
        close(ring->fd);
    *ring = (struct perf_ring){ring->cpu, -1, .next_time = INT64_MAX};
}

bool perf_has_sampled(const struct perf *perf)
{
    return perf->has_sampled;
}

int perf_wake_fd(const struct perf *perf)
{
    return perf->is_ample ? -1 : perf->wake_fd;
}

/* Events are multiples of 8 bytes, so a word never wraps. */
static const void *ring_word(const struct perf *perf, const struct perf_ring *ring, uint64_t offset)
{
    return (const char *)ring->page + ring->page->data_offset +
           (ring->tail + offset) % perf->ring_size;
}

/* A sample has its time and id after the pid and tid; any other event has them last. */
static const uint64_t *time_or_id(const struct perf *perf, const struct perf_ring *ring, bool is_id)
{
    const struct perf_event_header *event = ring_word(perf, ring, 0);
    const size_t offset = event->type == PERF_RECORD_SAMPLE ? 16 : event->size - 16U;

    return ring_word(perf, ring, offset + is_id * sizeof(uint64_t));
}

static void peek(const struct perf *perf, struct perf_ring *ring)
{
    ring->next_time =
        ring->tail == ring->head ? INT64_MAX : (int64_t)*time_or_id(perf, ring, false);
}

static void find_oldest(struct perf *perf)
{
    for (size_t i = 0; i < perf->rings.count; i++)
        if (perf->rings.items[i].next_time < perf->rings.items[perf->oldest].next_time)
            perf->oldest = i;
}

void perf_refresh(struct perf *perf)
{
    struct epoll_event woken[64];

    if (!perf->is_ample)
        epoll_wait(perf->wake_fd, woken, COUNT(woken), 0);
    ARRAY_EACH (ring, perf->rings) {
        ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
        perf->was_full |= ring->head - ring->tail >= perf->ring_size - LARGEST_EVENT;
        peek(perf, ring);
    }
    /* A ring announces its losses only with its next event, which may never come. Asking takes
     * a call for each thread on each CPU, just when the recorder is behind. */
    if (perf->was_full && clock_now() >= perf->next_lost_reading) {
        const int64_t began = duty_begin();

        perf->lost_read = branches_count_lost(perf);
        perf->next_lost_reading = duty_due(clock_now(), began, LOST_READING_DUTY);
        perf->was_full = false;
    }
    find_oldest(perf);
    /* Only the clock's branches come and go; the others' counts are needed at the end. */
    if (perf->attributes.task)
        branches_sweep(perf);
}

int64_t perf_next_time(const struct perf *perf)
{
    return perf->rings.items[perf->oldest].next_time;
}

const struct perf_event_header *perf_peek(struct perf *perf)
{
    const struct perf_ring *ring = &perf->rings.items[perf->oldest];
    const struct perf_event_header *event = ring_word(perf, ring, 0);
    const size_t size = event->size, to_end = perf->ring_size - ring->tail % perf->ring_size;

    if (size <= to_end)
        return event;
    memcpy(mempcpy(perf->unwrapped, event, to_end), ring_word(perf, ring, to_end), size - to_end);
    return (const void *)perf->unwrapped;
}

void perf_consume(struct perf *perf)
{
    struct perf_ring *ring = &perf->rings.items[perf->oldest];
    const struct perf_event_header *event = ring_word(perf, ring, 0);

    perf->has_sampled |= event->type == PERF_RECORD_SAMPLE;
    if (event->type == PERF_RECORD_LOST)
        perf->lost_announced += *(const int64_t *)ring_word(perf, ring, 16);
    ring->tail += event->size;
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
    peek(perf, ring);
    find_oldest(perf);
}

void perf_handle_next(struct capture *capture)
{
    struct perf *perf = capture->perf;
    struct branch *branch =
        branch_with_id(perf, *time_or_id(perf, &perf->rings.items[perf->oldest], true));

    if (branch)
        perf_handle_event(capture, perf_peek(perf), branch, perf_next_time(perf));
    perf_consume(perf);

    const int64_t lost = MAX(MAX(perf->lost_announced, perf->lost_read), perf->lost_taken);

    capture->accounts->lost += (lost - perf->lost_taken) * capture->cpu_period;
    perf->lost_taken = lost;
}
