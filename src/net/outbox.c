#include "net/outbox.h"

#include "base/array.h"
#include "base/clock.h"

#include <pthread.h>
#include <stdio.h>

#define FIRST_BACKOFF (500 * MILLISECOND)
#define LONGEST_BACKOFF (60 * SECOND)
#define TIME_AT_THE_END (2 * SECOND)
/* libcurl looks at the deadline once a second, and not at all while it looks up a name. */
#define TIME_TO_NOTICE (1500 * MILLISECOND)
/* Pyroscope refuses what is an hour old, and over 4 MB a second. */
#define LONGEST_STAY (3000 * SECOND)

enum { MOST_ATTEMPTS = 6, MOST_LETTERS = 256, MOST_BYTES = 32 << 20, BYTES_A_SECOND = 3500000 };

struct letter {
    char *url;
    struct buffer body;
    size_t weight;
    int64_t posted;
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
    struct outbox_tally tally;
};

static bool is_closing(const struct outbox *outbox)
{
    return outbox->deadline != INT64_MAX;
}

static struct letter take_oldest(struct outbox *outbox)
{
    const struct letter letter = outbox->queue.items[0];

    memmove(outbox->queue.items, outbox->queue.items + 1, --outbox->queue.count * sizeof letter);
    outbox->queued_bytes -= letter.body.size;
    return letter;
}

static void discard(struct letter letter)
{
    free(letter.url);
    buffer_free(&letter.body);
}

/* With the lock held. Closing cuts it short. */
static void pause_for(struct outbox *outbox, int64_t time)
{
    const int64_t end = clock_now() + time;
    const struct timespec until = timespec_of(end);

    while (!is_closing(outbox) && clock_now() < end)
        pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &until);
}

static bool may_pass(const struct http_result *result)
{
    return result->status ? result->status == 408 || result->status == 429 || result->status >= 500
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

static void deliver(struct outbox *outbox, const struct letter *letter)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS && clock_now() < outbox->deadline &&
                          clock_now() - letter->posted < LONGEST_STAY;
         attempt++) {
        const bool is_last = is_closing(outbox);
        struct http_result result;

        pthread_mutex_unlock(&outbox->lock);
        http_post(outbox->client, letter->url, &letter->body, &result);
        pthread_mutex_lock(&outbox->lock);
        if (result.status / 100 == 2) {
            outbox->tally.sent++;
            pause_for(outbox, (int64_t)letter->weight * SECOND / BYTES_A_SECOND);
            return;
        }
        note_failure(outbox, &result);
        if (is_last && !result.status)
            outbox->deadline = 0;
        if (is_last || !may_pass(&result))
            return;
        pause_for(outbox, MIN(MAX(FIRST_BACKOFF << attempt, result.retry_after), LONGEST_BACKOFF));
    }
}

static void *work(void *context)
{
    struct outbox *outbox = context;

    pthread_setname_np(pthread_self(), "vigil-outbox");
    pthread_mutex_lock(&outbox->lock);
    while (outbox->queue.count || !is_closing(outbox))
        if (outbox->queue.count) {
            const struct letter letter = take_oldest(outbox);

            deliver(outbox, &letter);
            discard(letter);
        } else {
            pthread_cond_wait(&outbox->changed, &outbox->lock);
        }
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
        discard(take_oldest(outbox));
    ARRAY_PUSH(outbox->queue, (struct letter){url, body, weight, clock_now()});
    outbox->queued_bytes += body.size;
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
