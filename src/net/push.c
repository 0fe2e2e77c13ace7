#include "net/push.h"

#include "base/clock.h"
#include "base/text/escape.h"
#include "net/address.h"
#include "net/outbox.h"
#include "net/pyroscope.h"
#include "profile/load/live.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#define USUAL_INTERVAL (10 * SECOND)
#define NAME_PATIENCE (3 * SECOND)

struct push {
    char *url;            /* up to /ingest */
    struct buffer series; /* name{key=value,...} */
    size_t label_count;
    int64_t interval;
    struct outbox *outbox;

    struct live_reader *live_reader;
    struct hold hold; /* at the start of the open interval */
    unsigned profiles;
    pthread_t thread;
    bool has_thread;
    size_t unread;
    struct error why_unread;
};

static void (*show_warning)(const char *text);

static void complain(const char *reason)
{
    char *text = xasprintf("--push is failing, and the recording goes on: %s", reason);

    show_warning(text);
    free(text);
}

static const char *host_of(const char *url)
{
    return text_starts_with(url, "https://")  ? url + strlen("https://")
           : text_starts_with(url, "http://") ? url + strlen("http://")
                                              : NULL;
}

/* No message repeats the URL, in case it holds a secret. */
static bool check_url(const char *url, struct error *error)
{
    const char *host = host_of(url);

    if (strchr(url, '@'))
        return FAIL(error,
                    "--push takes no credentials in its URL, where any user could read them; "
                    "set VIGIL_PUSH_USER and VIGIL_PUSH_PASSWORD");
    for (const char *at = url; *at; at++)
        host = (uint8_t)*at <= ' ' || strchr("?#\\", *at) ? NULL : host;
    return (host && !strchr("/:", *host)) ||
           FAIL(error,
                "--push takes an http or https URL with no query, such as http://localhost:4040");
}

static bool has_key(const struct push_options *options, size_t count, const char *label)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(options->labels[i], label, strcspn(label, "=") + 1) == 0)
            return true;
    return false;
}

static bool check_labels(const struct push_options *options, struct error *error)
{
    for (size_t i = 0; i < options->label_count; i++) {
        const char *label = options->labels[i];
        const size_t length = strcspn(label, "=");
        struct buffer key = {0};

        pyroscope_add_key(&key, label);

        const bool is_sound =
            length && label[length] && label[length + 1] && memcmp(key.bytes, label, length) == 0 &&
            !text_starts_with(label, "__") && !strpbrk(label + length + 1, "{},=") &&
            text_is_utf8(label, strlen(label)) && !has_key(options, i, label);

        buffer_free(&key);
        if (!is_sound)
            return FAIL(error,
                        "--push-label takes KEY=VALUE, once for each key, with letters, digits, _ "
                        "and . in the key and none of {},= in the value; not '%s'",
                        label);
    }
    return true;
}

static void add_label(struct push *push, const char *label)
{
    buffer_printf(&push->series, "%s%s", push->label_count++ ? "," : "", label);
}

static void name_series(struct push *push, const struct push_options *options,
                        const struct run_record *run)
{
    struct buffer label = {0};

    pyroscope_add_name(&push->series, options->name   ? options->name
                                      : *run->program ? run->program
                                                      : "program");
    buffer_add_byte(&push->series, '{');
    for (size_t i = 0; i < options->label_count; i++)
        add_label(push, options->labels[i]);
    buffer_add_text(&label, "host=");
    pyroscope_add_name(&label, run->host);
    /* A rank's samples have that label already. */
    if (*run->host && !run->rank_count && !has_key(options, options->label_count, "host="))
        add_label(push, buffer_text(&label));
    buffer_add_byte(&push->series, '}');
    buffer_free(&label);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool check_variables(struct error *error)
{
    static const char *const headers[] = {"VIGIL_PUSH_TOKEN", "VIGIL_PUSH_TENANT"};
    const char *authorities = variable("VIGIL_PUSH_CA");

    for (size_t i = 0; i < COUNT(headers); i++)
        if (variable(headers[i]) && strpbrk(variable(headers[i]), "\r\n"))
            return FAIL(error, "%s must be one line, with no line break at its end", headers[i]);
    if (variable("VIGIL_PUSH_TOKEN") && variable("VIGIL_PUSH_PASSWORD"))
        return FAIL(error, "set VIGIL_PUSH_TOKEN or VIGIL_PUSH_PASSWORD, not both");
    return !authorities || access(authorities, R_OK) == 0 ||
           FAIL(error, "cannot read %s, which VIGIL_PUSH_CA names: %s", authorities,
                strerror(errno));
}

static struct outbox *open_outbox(const char *url, struct error *error)
{
    const char *token = variable("VIGIL_PUSH_TOKEN"), *tenant = variable("VIGIL_PUSH_TENANT");
    char *bearer = token ? xasprintf("Authorization: Bearer %s", token) : NULL;
    char *scope = tenant ? xasprintf("X-Scope-OrgID: %s", tenant) : NULL;
    char *host = xasprintf("%.*s", (int)strcspn(host_of(url), "/"), host_of(url));
    const struct http_settings settings = {variable("VIGIL_PUSH_USER"),
                                           variable("VIGIL_PUSH_PASSWORD"),
                                           {bearer, scope},
                                           variable("VIGIL_PUSH_CA"),
                                           .avoids_proxy = is_loopback_host(host)};
    struct outbox *outbox = NULL;

    if ((token || settings.password) && !is_loopback_host(host) && text_starts_with(url, "http:") &&
        !variable("VIGIL_PUSH_UNENCRYPTED"))
        error_set(error, "--push would send its credentials unencrypted; use an https URL, or set "
                         "VIGIL_PUSH_UNENCRYPTED=1 on a network that you trust");
    else
        outbox = outbox_new(settings, complain, error);
    free(bearer);
    free(scope);
    free(host);
    return outbox;
}

struct push *push_open(const struct push_options *options, const struct run_record *run,
                       void (*warn)(const char *text), struct error *error)
{
    struct outbox *outbox;

    show_warning = warn;
    if (!check_url(options->url, error) || !check_labels(options, error) ||
        !check_variables(error) || !(outbox = open_outbox(options->url, error))) {
        errno = EINVAL;
        return NULL;
    }

    struct push *push = NEW(struct push);
    const char *url = options->url;
    const int length = (int)strlen(url) - text_ends_with(url, "/");
    char *bare = xasprintf("%.*s", length, url);

    push->url = xasprintf("%s%s", bare, text_ends_with(host_of(bare), "/ingest") ? "" : "/ingest");
    push->interval = options->interval ? options->interval : USUAL_INTERVAL;
    push->outbox = outbox;
    name_series(push, options, run);
    free(bare);
    return push;
}

static void send_profile(struct push *push, const struct profile *profile)
{
    const int64_t from = profile->time / SECOND;
    struct buffer url = {0}, body = {0};
    const size_t weight =
        pyroscope_encode(profile, PYROSCOPE_MOST_LABELS - push->label_count, &body);

    buffer_printf(&url, "%s?name=", push->url);
    pyroscope_add_escaped(&url, buffer_text(&push->series));
    buffer_printf(&url, "&from=%lld&until=%lld&format=pprof&spyName=vigil", (long long)from,
                  (long long)MAX((profile->time + profile->duration) / SECOND, from + 1));
    outbox_put(push->outbox, buffer_text(&url), body, weight);
}

static void send_interval(struct push *push, int64_t end)
{
    /* The server takes no differences, so allocations are those of the interval alone. */
    const struct range range = {push->hold.time, end, .has_only_living = true};
    int64_t patience = NAME_PATIENCE; /* One wait serves every kind. */

    EACH_KIND (kind) {
        if (!profile_kinds[kind].route || !(push->profiles & profile_kinds[kind].bit) ||
            range.from >= range.to)
            continue;

        struct profile *profile =
            live_profile(push->live_reader, kind, range, patience, &push->why_unread);

        patience = 0;
        if (!profile) {
            push->unread++;
            continue;
        }
        profile = live_without_zeros(profile);
        if (profile->samples.count)
            send_profile(push, profile);
        profile_free(profile);
    }
    live_reader_move_hold(push->live_reader, &push->hold, end);
}

static void *work(void *context)
{
    struct push *push = context;

    pthread_setname_np(pthread_self(), "vigil-push");
    for (struct mark mark = {0}; !mark.is_last;) {
        live_reader_wait_until(push->live_reader, push->hold.time + push->interval);
        mark = live_reader_mark(push->live_reader, 0);
        if (mark.is_last)
            outbox_silence(push->outbox);
        send_interval(push, mark.time);
    }
    return NULL;
}

bool push_start(struct push *push, struct live_reader *live_reader, unsigned profiles,
                struct error *error)
{
    push->live_reader = live_reader;
    push->profiles = profiles;
    live_reader_hold(live_reader, &push->hold);
    live_reader_move_hold(live_reader, &push->hold, 0);
    push->has_thread =
        outbox_start(push->outbox) && pthread_create(&push->thread, NULL, work, push) == 0;
    if (!push->has_thread)
        live_reader_release(live_reader, &push->hold);
    return push->has_thread || FAIL(error, "no thread could be started to push (ulimit -u)");
}

char *push_close(struct push *push)
{
    if (push->has_thread) {
        pthread_join(push->thread, NULL);
        live_reader_release(push->live_reader, &push->hold);
    }

    const struct outbox_tally tally = outbox_close(push->outbox);
    const size_t lost = tally.lost + push->unread;
    char *sentence =
        lost ? xasprintf("%zu of %zu profiles did not reach %s: %s", lost, lost + tally.sent,
                         push->url, tally.lost ? tally.reason : push->why_unread.text)
             : NULL;

    buffer_free(&push->series);
    free(push->url);
    free(push);
    return sentence;
}
