#include "net/outbox.h"

#include "base/array.h"
#include "base/clock.h"
#include "net/pyroscope.h"

#include <pthread.h>
#include <stdio.h>

#define FIRST_BACKOFF (500 * MILLISECOND)
#define LONGEST_BACKOFF (60 * SECOND)
#define BACKOFF_AT_THE_END (200 * MILLISECOND)
#define TIME_AT_THE_END (2 * SECOND)
/* libcurl looks at the deadline once a second, and not at all while it looks up a name. */
#define TIME_TO_NOTICE (1500 * MILLISECOND)
/* Pyroscope refuses what is an hour old. */
#define LONGEST_STAY (3000 * SECOND)

enum { MOST_ATTEMPTS = 10, MOST_LETTERS = 256, MOST_BYTES = 32 << 20 };

struct letter {
    char *url;
    struct buffer body;
    size_t weight;
    int64_t posted, due;
    int attempts;
    bool is_last_chance; /* It has failed since the outbox was closed. */
};

struct outbox {
    struct http_client *client;
    void (*complain)(const char *reason);
    pthread_t thread;
    bool has_thread;
    _Atomic bool is_silent;
    _Atomic int64_t deadline; /* INT64_MAX until it is closed */

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t changed;
    ARRAY(struct letter) queue;
    size_t queued_bytes, put;
    int64_t resumes;     /* after a failure that any other letter would meet too */
    int64_t bucket_full; /* when the server's rate limit has forgotten what was sent */
    struct outbox_tally tally;
};

static bool is_closing(const struct outbox *outbox)
{
    return outbox->deadline != INT64_MAX;
}

static struct letter take(struct outbox *outbox, size_t index)
{
    struct letter *place = &outbox->queue.items[index];
    const struct letter letter = *place;

    memmove(place, place + 1, (--outbox->queue.count - index) * sizeof letter);
    outbox->queued_bytes -= letter.body.size;
    return letter;
}

static void insert(struct outbox *outbox, size_t index, struct letter letter)
{
    ARRAY_PUSH(outbox->queue, letter);

    struct letter *place = &outbox->queue.items[index];

    memmove(place + 1, place, (outbox->queue.count - 1 - index) * sizeof letter);
    *place = letter;
    outbox->queued_bytes += letter.body.size;
}

static void discard(struct letter letter)
{
    free(letter.url);
    buffer_free(&letter.body);
}

/* A tenth slower than the server refills. */
static int64_t time_to_refill(int64_t bytes)
{
    return bytes * SECOND / PYROSCOPE_BYTES_A_SECOND * 11 / 10;
}

static int64_t time_to_send(const struct outbox *outbox, const struct letter *letter)
{
    const int64_t has_room =
        outbox->bucket_full - time_to_refill(PYROSCOPE_MOST_BYTES - (int64_t)letter->weight);

    if (is_closing(outbox))
        return MAX(has_room, letter->is_last_chance ? letter->due : 0);
    return MAX(has_room, MAX(letter->due, outbox->resumes));
}

/* Pyroscope gives these for a passing trouble of its own, but also for a profile that it will never
 * take. Such a one must not hold up the rest. */
static bool may_be_its_own_fault(const struct http_result *result)
{
    return result->status == 422 || result->status == 429;
}

static bool may_pass(const struct http_result *result)
{
    return result->status
               ? result->status == 408 || result->status >= 500 || may_be_its_own_fault(result)
               : !result->is_untrusted;
}

static void note_failure(struct outbox *outbox, const struct http_result *result)
{
    char *reason = outbox->tally.reason;
    const size_t room = sizeof outbox->tally.reason;
    const bool is_first = !*reason;

    /* The answer to bad credentials might repeat them. */
    if (result->status == 401 || result->status == 403)
        snprintf(reason, room,
                 "status %ld; check VIGIL_PUSH_USER and VIGIL_PUSH_PASSWORD, or VIGIL_PUSH_TOKEN",
                 result->status);
    else if (result->status)
        snprintf(reason, room, "status %ld%s%s", result->status, *result->text ? ": " : "",
                 result->text);
    else
        snprintf(reason, room, "%s%s", result->text,
                 result->is_untrusted ? "; VIGIL_PUSH_CA names a file of certificates to trust"
                                      : "");
    if (is_first && !outbox->is_silent) {
        pthread_mutex_unlock(&outbox->lock);
        outbox->complain(reason);
        pthread_mutex_lock(&outbox->lock);
    }
}

/* With the lock held. Returns whether the letter is to be tried again. */
static bool deliver(struct outbox *outbox, struct letter *letter)
{
    const bool is_at_end = is_closing(outbox);
    struct http_result result;

    if (clock_now() - letter->posted > LONGEST_STAY)
        return false;
    pthread_mutex_unlock(&outbox->lock);
    http_post(outbox->client, letter->url, &letter->body, &result);
    pthread_mutex_lock(&outbox->lock);

    const int64_t now = clock_now();

    if (result.status / 100 == 2 || result.status == 422)
        outbox->bucket_full =
            MAX(outbox->bucket_full, now) + time_to_refill((int64_t)letter->weight);
    if (result.status / 100 == 2) {
        outbox->tally.sent++;
        return false;
    }
    note_failure(outbox, &result);
    if (is_at_end && !result.status)
        outbox->deadline = 0;
    if (!may_pass(&result) || letter->is_last_chance)
        return false;

    const int64_t backoff = MAX(FIRST_BACKOFF << letter->attempts, result.retry_after);

    letter->is_last_chance = is_at_end;
    letter->due = now + (is_at_end ? BACKOFF_AT_THE_END : MIN(backoff, LONGEST_BACKOFF));
    if (!may_be_its_own_fault(&result) || result.retry_after)
        outbox->resumes = letter->due;
    return ++letter->attempts < MOST_ATTEMPTS;
}

/* With the lock held. Sends the oldest letter that may go now, or else waits for a change. */
static void take_turn(struct outbox *outbox)
{
    int64_t wake = MIN(outbox->deadline, clock_now() + LONGEST_BACKOFF);

    for (size_t i = 0; i < outbox->queue.count; i++) {
        wake = MIN(wake, time_to_send(outbox, &outbox->queue.items[i]));
        if (wake > clock_now())
            continue;

        struct letter letter = take(outbox, i);

        if (deliver(outbox, &letter))
            insert(outbox, MIN(i, outbox->queue.count), letter);
        else
            discard(letter);
        return;
    }

    const struct timespec until = timespec_of(wake);

    pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &until);
}

static void *work(void *context)
{
    struct outbox *outbox = context;

    pthread_setname_np(pthread_self(), "vigil-outbox");
    pthread_mutex_lock(&outbox->lock);
    while (!is_closing(outbox) || (outbox->queue.count && clock_now() < outbox->deadline))
        take_turn(outbox);
    while (outbox->queue.count)
        discard(take(outbox, 0));
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

struct outbox *outbox_new(struct http_settings settings, void (*complain)(const char *reason),
                          struct error *error)
{
    struct outbox *outbox = NEW(struct outbox);

    outbox->deadline = INT64_MAX;
    settings.deadline = &outbox->deadline;
    if (!(outbox->client = http_client_new(&settings, error))) {
        free(outbox);
        return NULL;
    }
    outbox->complain = complain;
    pthread_mutex_init(&outbox->lock, NULL);
    pthread_cond_init(&outbox->changed, NULL);
    return outbox;
}

bool outbox_start(struct outbox *outbox)
{
    return outbox->has_thread = pthread_create(&outbox->thread, NULL, work, outbox) == 0;
}

void outbox_put(struct outbox *outbox, char *url, struct buffer body, size_t weight)
{
    pthread_mutex_lock(&outbox->lock);
    while (outbox->queue.count &&
           (outbox->queue.count >= MOST_LETTERS || outbox->queued_bytes + body.size > MOST_BYTES))
        discard(take(outbox, 0));
    insert(outbox, outbox->queue.count, (struct letter){url, body, weight, clock_now()});
    outbox->put++;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_silence(struct outbox *outbox)
{
    outbox->is_silent = true;
}

struct outbox_tally outbox_close(struct outbox *outbox)
{
    const struct timespec limit =
        timespec_of(clock_read(CLOCK_REALTIME) + TIME_AT_THE_END + TIME_TO_NOTICE);

    pthread_mutex_lock(&outbox->lock);
    outbox->deadline = clock_now() + TIME_AT_THE_END;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);

    const bool has_ended =
        !outbox->has_thread || pthread_timedjoin_np(outbox->thread, NULL, &limit) == 0;

    pthread_mutex_lock(&outbox->lock);

    struct outbox_tally tally = outbox->tally;

    tally.lost = outbox->put - tally.sent;
    pthread_mutex_unlock(&outbox->lock);
    if (!*tally.reason)
        snprintf(tally.reason, sizeof tally.reason, "the server was too slow");
    /* Otherwise the thread still uses it, until the process ends. */
    if (has_ended) {
        http_client_free(outbox->client);
        ARRAY_FREE(outbox->queue);
        free(outbox);
    }
    return tally;
}
