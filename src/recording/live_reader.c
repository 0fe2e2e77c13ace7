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
#define SCAN_PAUSE (10 * MILLISECOND)
#define LONGEST_NAME_PAUSE (200 * MILLISECOND)

struct segment {
    uint32_t number;
    int fd; /* only if it is in memory */
    int64_t start;
    size_t size; /* once it is closed */
};

struct live_reader {
    int folder;
    int64_t origin;
    void (*wake)(void);
    _Atomic bool is_asked, is_in_use, wants_stop;
    _Atomic uint64_t scans_asked, scans_answered;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t answered;
    ARRAY(struct segment) segments;
    int64_t closed_size;
    struct hold *holds;
    uint64_t questions_taken, questions_answered;
    struct mark mark;
};

struct live_reader *live_reader_new(int folder)
{
    struct live_reader *live_reader = NEW(struct live_reader);

    live_reader->folder = folder;
    pthread_mutex_init(&live_reader->lock, NULL);
    pthread_cond_init(&live_reader->answered, NULL);
    return live_reader;
}

void live_reader_free(struct live_reader *live_reader)
{
    ARRAY_EACH (segment, live_reader->segments)
        if (segment->fd >= 0)
            close(segment->fd);
    ARRAY_FREE(live_reader->segments);
    free(live_reader);
}

void live_reader_begin(struct live_reader *live_reader, int64_t origin, void (*wake)(void))
{
    live_reader->origin = origin;
    live_reader->wake = wake;
}

int live_reader_folder(const struct live_reader *live_reader)
{
    return live_reader->folder;
}

int64_t live_reader_now(struct live_reader *live_reader)
{
    return clock_now() - live_reader->origin;
}

void live_reader_add_segment(struct live_reader *live_reader, uint32_t number, int fd,
                             int64_t start, size_t previous_size)
{
    const struct segment segment = {
        number, live_reader->folder >= 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0), start};

    pthread_mutex_lock(&live_reader->lock);
    if (live_reader->segments.count) {
        live_reader->segments.items[live_reader->segments.count - 1].size = previous_size;
        live_reader->closed_size += (int64_t)previous_size;
    }
    ARRAY_PUSH(live_reader->segments, segment);
    pthread_mutex_unlock(&live_reader->lock);
}

static bool is_oldest_spare(const struct live_reader *live_reader, struct keep keep, int64_t now,
                            int64_t room)
{
    if (live_reader->segments.count <= 2)
        return false;

    const int64_t end = live_reader->segments.items[1].start;

    for (const struct hold *hold = live_reader->holds; hold; hold = hold->next)
        if (hold->time < end)
            return false;
    return (keep.duration && end <= now - keep.duration) ||
           (keep.size && live_reader->closed_size + room > keep.size);
}

int64_t live_reader_drop_segments(struct live_reader *live_reader, struct keep keep, int64_t now,
                                  int64_t room)
{
    for (;;) {
        struct segment oldest = {0};

        pthread_mutex_lock(&live_reader->lock);
        if (is_oldest_spare(live_reader, keep, now, room)) {
            oldest = live_reader->segments.items[0];
            live_reader->closed_size -= (int64_t)oldest.size;
            memmove(live_reader->segments.items, live_reader->segments.items + 1,
                    --live_reader->segments.count * sizeof oldest);
        }
        pthread_mutex_unlock(&live_reader->lock);
        if (!oldest.number)
            return live_reader->closed_size;
        if (live_reader->folder >= 0)
            unlinkat(live_reader->folder, segment_name(oldest.number).text, 0);
        else
            close(oldest.fd);
    }
}

bool live_reader_is_in_use(const struct live_reader *live_reader)
{
    return live_reader->is_in_use;
}

bool live_reader_wants_stop(const struct live_reader *live_reader)
{
    return live_reader->wants_stop;
}

void live_reader_ask_for_scan(struct live_reader *live_reader)
{
    const uint64_t question = ++live_reader->scans_asked;

    live_reader->wake();
    while (live_reader->scans_answered < question &&
           live_reader_wait_until(live_reader, live_reader_now(live_reader) + SCAN_PAUSE))
        continue;
}

uint64_t live_reader_scan_question(const struct live_reader *live_reader)
{
    const uint64_t question = live_reader->scans_asked;

    return question > live_reader->scans_answered ? question : 0;
}

void live_reader_answer_scan(struct live_reader *live_reader, uint64_t question)
{
    live_reader->scans_answered = question;
}

void live_reader_request_stop(struct live_reader *live_reader)
{
    live_reader->wants_stop = true;
    live_reader->wake();
}

bool live_reader_take_question(struct live_reader *live_reader)
{
    if (!live_reader->is_asked)
        return false;
    pthread_mutex_lock(&live_reader->lock);
    live_reader->is_asked = false;
    live_reader->questions_taken++;
    pthread_mutex_unlock(&live_reader->lock);
    return true;
}

void live_reader_answer(struct live_reader *live_reader, const struct mark *mark)
{
    pthread_mutex_lock(&live_reader->lock);
    live_reader->mark = *mark;
    live_reader->questions_answered = live_reader->questions_taken;
    pthread_cond_broadcast(&live_reader->answered);
    pthread_mutex_unlock(&live_reader->lock);
}

static struct mark ask(struct live_reader *live_reader)
{
    pthread_mutex_lock(&live_reader->lock);

    /* A question that the recorder has already taken is older than this one. */
    const uint64_t question = live_reader->questions_taken + 1;

    live_reader->is_asked = live_reader->is_in_use = true;
    if (!live_reader->mark.is_last)
        live_reader->wake();
    while (live_reader->questions_answered < question && !live_reader->mark.is_last)
        pthread_cond_wait(&live_reader->answered, &live_reader->lock);

    const struct mark mark = live_reader->mark;

    pthread_mutex_unlock(&live_reader->lock);
    return mark;
}

bool live_reader_wait_until(struct live_reader *live_reader, int64_t time)
{
    const struct timespec deadline = timespec_of(live_reader->origin + time);

    pthread_mutex_lock(&live_reader->lock);
    while (!live_reader->mark.is_last && live_reader_now(live_reader) < time)
        pthread_cond_clockwait(&live_reader->answered, &live_reader->lock, CLOCK_MONOTONIC,
                               &deadline);

    const bool goes_on = !live_reader->mark.is_last;

    pthread_mutex_unlock(&live_reader->lock);
    return goes_on;
}

struct mark live_reader_mark(struct live_reader *live_reader, int64_t patience)
{
    const int64_t deadline = live_reader_now(live_reader) + patience;
    struct mark mark = ask(live_reader);

    for (int64_t pause = FIRST_NAME_PAUSE; mark.unnamed && !mark.is_last && mark.time < deadline;
         pause = MIN(2 * pause, LONGEST_NAME_PAUSE)) {
        live_reader_wait_until(live_reader, mark.time + pause);
        mark = ask(live_reader);
    }
    return mark;
}

void live_reader_hold(struct live_reader *live_reader, struct hold *hold)
{
    pthread_mutex_lock(&live_reader->lock);
    *hold = (struct hold){live_reader->mark.is_last ? live_reader->mark.time
                                                    : live_reader_now(live_reader),
                          live_reader->holds};
    live_reader->holds = hold;
    live_reader->is_in_use = true;
    pthread_mutex_unlock(&live_reader->lock);
}

void live_reader_move_hold(struct live_reader *live_reader, struct hold *hold, int64_t time)
{
    pthread_mutex_lock(&live_reader->lock);
    hold->time = time;
    pthread_mutex_unlock(&live_reader->lock);
}

void live_reader_release(struct live_reader *live_reader, struct hold *hold)
{
    pthread_mutex_lock(&live_reader->lock);
    for (struct hold **link = &live_reader->holds; *link; link = &(*link)->next)
        if (*link == hold) {
            *link = hold->next;
            break;
        }
    pthread_mutex_unlock(&live_reader->lock);
}

bool live_reader_has_moved_on(struct live_reader *live_reader, int64_t time)
{
    pthread_mutex_lock(&live_reader->lock);

    const bool has = live_reader->segments.count &&
                     live_reader->segments.items[live_reader->segments.count - 1].start > time;

    pthread_mutex_unlock(&live_reader->lock);
    return has;
}

static bool add_to_reader(const struct live_reader *live_reader, struct reader *reader,
                          const struct segment *segment, struct error *error)
{
    if (live_reader->folder < 0)
        return reader_add_descriptor(reader, segment->fd, segment->size, "a segment", error);

    const struct segment_name name = segment_name(segment->number);
    const int fd = openat(live_reader->folder, name.text, O_RDONLY | O_CLOEXEC);
    const bool added = reader_add_descriptor(reader, fd, segment->size, name.text, error);

    if (fd >= 0)
        close(fd);
    return added;
}

struct reader *live_reader_read(struct live_reader *live_reader, const struct range *range,
                                int64_t patience, struct error *error)
{
    pthread_mutex_lock(&live_reader->lock);

    struct mark mark = live_reader->mark;

    pthread_mutex_unlock(&live_reader->lock);
    if (mark.time < range->to || mark.unnamed || mark.failure)
        mark = live_reader_mark(live_reader, patience);
    if (mark.failure) {
        error_set(error, "the recording cannot be written: %s", strerror(mark.failure));
        return NULL;
    }

    ARRAY(struct segment) wanted = {0};

    pthread_mutex_lock(&live_reader->lock);
    for (size_t i = live_reader->segments.count; i-- > 0;) {
        struct segment segment = live_reader->segments.items[i];

        segment.size = segment.number == mark.segment ? mark.size : segment.size;
        if (segment.number <= mark.segment)
            ARRAY_PUSH(wanted, segment);
        if (wanted.count && segment.start <= range->from)
            break;
    }
    pthread_mutex_unlock(&live_reader->lock);

    struct reader *reader = reader_new(range);

    for (size_t i = wanted.count; reader && i-- > 0;)
        if (!add_to_reader(live_reader, reader, &wanted.items[i], error)) {
            reader_close(reader);
            reader = NULL;
        }
    ARRAY_FREE(wanted);
    return reader;
}
