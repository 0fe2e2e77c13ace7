#include "recording/live_reader.h"

#include "base/array.h"
#include "base/clock.h"
#include "recording/chunk.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define FIRST_NAME_PAUSE (5 * MILLISECOND)
#define LONGEST_NAME_PAUSE (200 * MILLISECOND)

struct segment {
    uint32_t number;
    int fd; /* only if it is in memory */
    int64_t start;
    size_t size; /* once it is closed */
};

struct tap {
    char *folder;
    int64_t origin;
    void (*wake)(void);
    _Atomic bool is_asked, is_in_use, wants_stop;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t answered;
    ARRAY(struct segment) segments;
    int64_t closed_size;
    struct hold *holds;
    uint64_t questions_taken, questions_answered;
    struct mark mark;
};

struct tap *tap_new(const char *folder)
{
    struct tap *tap = NEW(struct tap);

    tap->folder = folder ? xstrdup(folder) : NULL;
    pthread_mutex_init(&tap->lock, NULL);
    pthread_cond_init(&tap->answered, NULL);
    return tap;
}

void tap_free(struct tap *tap)
{
    ARRAY_EACH (segment, tap->segments)
        if (segment->fd >= 0)
            close(segment->fd);
    ARRAY_FREE(tap->segments);
    free(tap->folder);
    free(tap);
}

void tap_begin(struct tap *tap, int64_t origin, void (*wake)(void))
{
    tap->origin = origin;
    tap->wake = wake;
}

int64_t tap_now(struct tap *tap)
{
    return clock_now() - tap->origin;
}

void tap_add_segment(struct tap *tap, uint32_t number, int fd, int64_t start, size_t previous_size)
{
    const struct segment segment = {number, tap->folder ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0),
                                    start};

    pthread_mutex_lock(&tap->lock);
    if (tap->segments.count) {
        tap->segments.items[tap->segments.count - 1].size = previous_size;
        tap->closed_size += (int64_t)previous_size;
    }
    ARRAY_PUSH(tap->segments, segment);
    pthread_mutex_unlock(&tap->lock);
}

static bool is_oldest_spare(const struct tap *tap, struct keep keep, int64_t now, int64_t room)
{
    if (tap->segments.count <= 2)
        return false;

    const int64_t end = tap->segments.items[1].start;

    for (const struct hold *hold = tap->holds; hold; hold = hold->next)
        if (hold->time < end)
            return false;
    return (keep.duration && end <= now - keep.duration) ||
           (keep.size && tap->closed_size + room > keep.size);
}

int64_t tap_drop_segments(struct tap *tap, struct keep keep, int64_t now, int64_t room)
{
    for (;;) {
        struct segment oldest = {0};

        pthread_mutex_lock(&tap->lock);
        if (is_oldest_spare(tap, keep, now, room)) {
            oldest = tap->segments.items[0];
            tap->closed_size -= (int64_t)oldest.size;
            memmove(tap->segments.items, tap->segments.items + 1,
                    --tap->segments.count * sizeof oldest);
        }
        pthread_mutex_unlock(&tap->lock);
        if (!oldest.number)
            return tap->closed_size;
        if (tap->folder) {
            char *path = segment_path(tap->folder, oldest.number);

            unlink(path);
            free(path);
        } else {
            close(oldest.fd);
        }
    }
}

bool tap_is_in_use(const struct tap *tap)
{
    return tap->is_in_use;
}

bool tap_wants_stop(const struct tap *tap)
{
    return tap->wants_stop;
}

void tap_request_stop(struct tap *tap)
{
    tap->wants_stop = true;
    tap->wake();
}

bool tap_take_question(struct tap *tap)
{
    if (!tap->is_asked)
        return false;
    pthread_mutex_lock(&tap->lock);
    tap->is_asked = false;
    tap->questions_taken++;
    pthread_mutex_unlock(&tap->lock);
    return true;
}

void tap_answer(struct tap *tap, const struct mark *mark)
{
    pthread_mutex_lock(&tap->lock);
    tap->mark = *mark;
    tap->questions_answered = tap->questions_taken;
    pthread_cond_broadcast(&tap->answered);
    pthread_mutex_unlock(&tap->lock);
}

static struct mark ask(struct tap *tap)
{
    pthread_mutex_lock(&tap->lock);

    /* A question that the recorder has already taken is older than this one. */
    const uint64_t question = tap->questions_taken + 1;

    tap->is_asked = tap->is_in_use = true;
    if (!tap->mark.is_last)
        tap->wake();
    while (tap->questions_answered < question && !tap->mark.is_last)
        pthread_cond_wait(&tap->answered, &tap->lock);

    const struct mark mark = tap->mark;

    pthread_mutex_unlock(&tap->lock);
    return mark;
}

bool tap_wait_until(struct tap *tap, int64_t time)
{
    const struct timespec deadline = timespec_of(tap->origin + time);

    pthread_mutex_lock(&tap->lock);
    while (!tap->mark.is_last && tap_now(tap) < time)
        pthread_cond_clockwait(&tap->answered, &tap->lock, CLOCK_MONOTONIC, &deadline);

    const bool goes_on = !tap->mark.is_last;

    pthread_mutex_unlock(&tap->lock);
    return goes_on;
}

struct mark tap_mark(struct tap *tap, int64_t patience)
{
    const int64_t deadline = tap_now(tap) + patience;
    struct mark mark = ask(tap);

    for (int64_t pause = FIRST_NAME_PAUSE; mark.unnamed && !mark.is_last && mark.time < deadline;
         pause = MIN(2 * pause, LONGEST_NAME_PAUSE)) {
        tap_wait_until(tap, mark.time + pause);
        mark = ask(tap);
    }
    return mark;
}

void tap_hold(struct tap *tap, struct hold *hold)
{
    pthread_mutex_lock(&tap->lock);
    *hold = (struct hold){tap->mark.is_last ? tap->mark.time : tap_now(tap), tap->holds};
    tap->holds = hold;
    tap->is_in_use = true;
    pthread_mutex_unlock(&tap->lock);
}

void tap_move_hold(struct tap *tap, struct hold *hold, int64_t time)
{
    pthread_mutex_lock(&tap->lock);
    hold->time = time;
    pthread_mutex_unlock(&tap->lock);
}

void tap_release(struct tap *tap, struct hold *hold)
{
    pthread_mutex_lock(&tap->lock);
    for (struct hold **link = &tap->holds; *link; link = &(*link)->next)
        if (*link == hold) {
            *link = hold->next;
            break;
        }
    pthread_mutex_unlock(&tap->lock);
}

bool tap_has_moved_on(struct tap *tap, int64_t time)
{
    pthread_mutex_lock(&tap->lock);

    const bool has =
        tap->segments.count && tap->segments.items[tap->segments.count - 1].start > time;

    pthread_mutex_unlock(&tap->lock);
    return has;
}

static bool add_to_reader(const struct tap *tap, struct reader *reader,
                          const struct segment *segment, struct error *error)
{
    if (!tap->folder)
        return reader_add_descriptor(reader, segment->fd, segment->size, "a segment", error);

    char *path = segment_path(tap->folder, segment->number);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const bool added = reader_add_descriptor(reader, fd, segment->size, path, error);

    if (fd >= 0)
        close(fd);
    free(path);
    return added;
}

struct reader *tap_read(struct tap *tap, const struct range *range, int64_t patience,
                        struct error *error)
{
    pthread_mutex_lock(&tap->lock);

    struct mark mark = tap->mark;

    pthread_mutex_unlock(&tap->lock);
    if (mark.time < range->to || mark.unnamed || mark.failure)
        mark = tap_mark(tap, patience);
    if (mark.failure) {
        error_set(error, "the recording cannot be written: %s", strerror(mark.failure));
        return NULL;
    }

    ARRAY(struct segment) wanted = {0};

    pthread_mutex_lock(&tap->lock);
    for (size_t i = tap->segments.count; i-- > 0;) {
        struct segment segment = tap->segments.items[i];

        segment.size = segment.number == mark.segment ? mark.size : segment.size;
        if (segment.number <= mark.segment)
            ARRAY_PUSH(wanted, segment);
        if (wanted.count && segment.start <= range->from)
            break;
    }
    pthread_mutex_unlock(&tap->lock);

    struct reader *reader = reader_new(range);

    for (size_t i = wanted.count; reader && i-- > 0;)
        if (!add_to_reader(tap, reader, &wanted.items[i], error)) {
            reader_close(reader);
            reader = NULL;
        }
    ARRAY_FREE(wanted);
    return reader;
}
