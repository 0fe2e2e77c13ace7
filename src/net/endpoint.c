#include "net/endpoint.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/secrets.h"
#include "base/text/units.h"
#include "net/access.h"
#include "net/address.h"
#include "net/http_server.h"
#include "net/waiting.h"
#include "profile/formats/legacy_print.h"
#include "profile/formats/pprof.h"
#include "profile/load/live.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#define ROOT_PATH "/debug/pprof"
#define ALLOCS_ITEM            \
    "<li><a href=\"" ROOT_PATH \
    "/allocs\">allocs</a>: what was allocated since the start, or in the next ?seconds=N"
/* Alloy allows one second more than it asks for. */
#define NAME_PATIENCE (500 * MILLISECOND)
#define LONGEST_BLOCK_GAP (300 * SECOND)
#define CLIENT_CHECK_INTERVAL (250 * MILLISECOND)

enum { USUAL_SECONDS = 30, MOST_SECONDS = 3600, LONGEST_COMMAND = 1 << 20 };

struct endpoint {
    int socket;
    char *url, *token;
    struct http_server *server;
    struct live_reader *live_reader;
    unsigned profiles;
    pid_t root;
    struct block_total blocks;
};

static void set_content(struct http_response *response, const char *type)
{
    memcpy(response->headers,
           (const char *[][2]){{"Content-Type", type}, {"X-Content-Type-Options", "nosniff"}},
           2 * sizeof response->headers[0]);
}

static void add_header(struct http_response *response, const char *name, const char *value)
{
    size_t free = 0;

    while (response->headers[free][0])
        free++;
    response->headers[free][0] = name;
    response->headers[free][1] = value;
}

static void set_text(struct http_response *response)
{
    set_content(response, "text/plain; charset=utf-8");
}

static void set_profile(struct http_response *response, const struct profile *profile)
{
    set_content(response, "application/octet-stream");
    add_header(response, "Content-Disposition", "attachment");
    pprof_encode(profile, &response->body);
}

__attribute__((format(printf, 3, 4))) static void refuse(struct http_response *response,
                                                         unsigned status, const char *format, ...)
{
    va_list args;

    response->status = status;
    set_text(response);
    /* This makes pprof show the text. */
    add_header(response, "X-Go-Pprof", "1");
    va_start(args, format);
    buffer_vprintf(&response->body, format, args);
    va_end(args);
    buffer_add_byte(&response->body, '\n');
}

/* Ends early with the recording. False if the client has left. */
static bool wait_until(struct live_reader *live_reader, const struct http_request *request,
                       int64_t time)
{
    while (live_reader_now(live_reader) < time &&
           live_reader_wait_until(live_reader,
                                  MIN(time, live_reader_now(live_reader) + CLIENT_CHECK_INTERVAL)))
        if (http_client_has_left(request))
            return false;
    return true;
}

static struct profile *load_heap(struct live_reader *live_reader, int64_t *time,
                                 struct error *error)
{
    struct hold hold;

    live_reader_hold(live_reader, &hold);

    const int64_t now = *time = live_reader_mark(live_reader, 0).time;
    struct profile *heap =
        live_profile(live_reader, RUN_HEAP,
                     (struct range){now, now, .is_cumulative = true, .has_only_living = true},
                     NAME_PATIENCE, error);

    live_reader_release(live_reader, &hold);
    return heap;
}

static struct profile *load_heap_change(struct live_reader *live_reader,
                                        const struct http_request *request, int64_t seconds,
                                        struct error *error)
{
    int64_t start;
    struct profile *earlier = load_heap(live_reader, &start, error);
    struct profile *later = earlier && wait_until(live_reader, request, start + seconds * SECOND)
                                ? load_heap(live_reader, &(int64_t){0}, error)
                                : NULL;

    if (!later) {
        profile_free(earlier);
        return NULL;
    }

    struct profile *change = live_difference(later, earlier);

    change->time += change->duration;
    return change;
}

static struct profile *load_time(struct live_reader *live_reader,
                                 const struct http_request *request, enum run_profile kind,
                                 int64_t seconds, struct error *error)
{
    struct profile *profile = NULL;
    struct hold hold;

    live_reader_hold(live_reader, &hold);

    /* Blame cannot be cut, but each mark ends a piece of it. */
    const bool is_by_marks = kind == RUN_BLAME;
    const int64_t start = is_by_marks ? live_reader_mark(live_reader, 0).time : hold.time;
    const int64_t end = start + seconds * SECOND;

    if (wait_until(live_reader, request, end)) {
        const int64_t reached = live_reader_mark(live_reader, 0).time;

        profile = live_profile(
            live_reader, kind,
            (struct range){MIN(start, reached), is_by_marks ? reached : MIN(end, reached)},
            NAME_PATIENCE, error);
    }
    if (profile && !is_by_marks)
        profile->duration = MIN(profile->duration, seconds * SECOND);
    live_reader_release(live_reader, &hold);
    return profile;
}

/* Scrapers ask for `mutex` with no seconds, and allow it no time. Answers that meet add up. */
static struct profile *load_recent_blame(struct live_reader *live_reader, struct error *error)
{
    static _Atomic int64_t served_until;
    struct hold hold;

    live_reader_hold(live_reader, &hold);
    live_reader_move_hold(live_reader, &hold, MAX(hold.time - USUAL_SECONDS * SECOND, 0));

    const int64_t reached = live_reader_mark(live_reader, 0).time;
    const int64_t served = atomic_exchange(&served_until, reached);
    struct profile *profile = live_profile(
        live_reader, RUN_BLAME, (struct range){MIN(MAX(served, hold.time), reached), reached},
        NAME_PATIENCE, error);

    live_reader_release(live_reader, &hold);
    return profile;
}

static void serve_profile(const struct endpoint *endpoint, enum run_profile kind, bool is_allocs,
                          const struct http_request *request, struct http_response *response)
{
    const char *asked = http_argument(request, "seconds"), *debug = http_argument(request, "debug");
    const bool is_heap = kind == RUN_HEAP, has_seconds = asked && *asked;
    const bool is_text = is_heap && debug && strtol(debug, NULL, 10) != 0;
    struct error error = {"the client has left"};
    int64_t seconds = 0;

    if (!has_seconds || !parse_count(asked, &seconds) || !seconds)
        seconds = is_heap || kind == RUN_BLAME ? 0 : USUAL_SECONDS;
    if (!(endpoint->profiles & profile_kinds[kind].bit))
        return refuse(response, 404, "This profile is not being recorded: it needs --%s%s",
                      profile_kinds[kind == RUN_BLAME ? RUN_WALL : kind].name,
                      is_heap ? " and Vigil's agent, or Go" : "");
    if (seconds > MOST_SECONDS || (has_seconds && !seconds))
        return refuse(response, 400, "seconds must be a whole number from 1 to %d", MOST_SECONDS);
    if (has_seconds && is_text)
        return refuse(response, 400, "seconds and debug cannot be used together");

    struct profile *profile =
        kind == RUN_BLAME && !seconds ? load_recent_blame(endpoint->live_reader, &error)
        : !is_heap ? load_time(endpoint->live_reader, request, kind, seconds, &error)
        : seconds  ? load_heap_change(endpoint->live_reader, request, seconds, &error)
                   : load_heap(endpoint->live_reader, &(int64_t){0}, &error);

    if (!profile)
        return refuse(response, 500, "No profile: %s", error.text);
    if (is_heap)
        profile->default_type = profile->types[is_allocs ? ALLOC_SPACE : INUSE_SPACE].type;
    if (is_text) {
        set_text(response);
        legacy_print_heap(profile, &response->body);
    } else {
        set_profile(response, profile);
    }
    profile_free(profile);
}

/* Without seconds, they answer from the time that is already recorded. */
static struct profile *load_waiting(struct endpoint *endpoint, const struct http_request *request,
                                    bool is_block, int64_t seconds, struct error *error)
{
    struct live_reader *live_reader = endpoint->live_reader;
    struct profile *profile = NULL;
    struct hold hold;

    live_reader_hold(live_reader, &hold);

    const int64_t end =
        seconds ? hold.time + seconds * SECOND : MAX(hold.time - WAITING_DELAY, SECOND / 2);
    const int64_t length = seconds ? seconds * SECOND : is_block ? LONGEST_BLOCK_GAP : SECOND / 4;
    const struct range range = {MAX(end - length, 0), end};

    live_reader_move_hold(live_reader, &hold, range.from);
    if (wait_until(live_reader, request, end + WAITING_DELAY))
        profile =
            is_block ? waiting_blocks(live_reader, range, seconds ? NULL : &endpoint->blocks, error)
                     : waiting_goroutines(live_reader, range, error);
    live_reader_release(live_reader, &hold);
    return profile;
}

static void serve_waiting(struct endpoint *endpoint, bool is_block,
                          const struct http_request *request, struct http_response *response)
{
    const char *asked = http_argument(request, "seconds");
    struct error error = {"the client has left"};
    int64_t seconds = 0;

    if (!(endpoint->profiles & PROFILE_WALL))
        return refuse(response, 404, "This profile is not being recorded: it needs --wall");
    if (asked && *asked && (!parse_count(asked, &seconds) || !seconds || seconds > MOST_SECONDS))
        return refuse(response, 400, "seconds must be a whole number from 1 to %d", MOST_SECONDS);

    struct profile *profile = load_waiting(endpoint, request, is_block, seconds, &error);

    if (!profile)
        return refuse(response, 500, "No profile: %s", error.text);
    set_profile(response, profile);
    profile_free(profile);
}

static void serve_lost(const struct endpoint *endpoint, struct http_response *response)
{
    struct live_reader *live_reader = endpoint->live_reader;
    struct error error;
    struct hold hold;

    if (!(endpoint->profiles & PROFILE_LOST))
        return refuse(response, 404, "This profile is not being recorded: it needs --leaks");
    live_reader_hold(live_reader, &hold);
    live_reader_ask_for_scan(live_reader);

    const int64_t reached = live_reader_mark(live_reader, 0).time;
    struct profile *profile =
        live_profile(live_reader, RUN_LOST, (struct range){MIN(hold.time, reached), reached},
                     NAME_PATIENCE, &error);

    live_reader_release(live_reader, &hold);
    if (!profile)
        return refuse(response, 500, "No profile: %s", error.text);
    set_content(response, "application/octet-stream");
    add_header(response, "Content-Disposition", "attachment");
    pprof_encode(profile, &response->body);
    profile_free(profile);
}

static void serve_index(const struct endpoint *endpoint, struct http_response *response)
{
    set_content(response, "text/html; charset=utf-8");
    buffer_add_text(&response->body, "<!doctype html>\n<title>" ROOT_PATH "/</title>\n"
                                     "<h1>Vigil: " ROOT_PATH "/</h1>\n<ul>\n");
    EACH_KIND (kind) {
        const struct profile_kind *row = &profile_kinds[kind];

        if (row->route && (endpoint->profiles & row->bit))
            buffer_printf(&response->body, "<li><a href=\"" ROOT_PATH "/%s\">%s</a>: %s %s\n",
                          row->route, row->route, kind == RUN_HEAP ? "the live heap;" : row->title,
                          kind == RUN_HEAP ? "with ?seconds=N, its change\n" ALLOCS_ITEM
                          : kind == RUN_BLAME
                              ? "since the last request, or over the next ?seconds=N"
                              : "over the next ?seconds=N (30)");
    }
    if (endpoint->profiles & PROFILE_WALL)
        buffer_add_text(&response->body,
                        "<li><a href=\"" ROOT_PATH "/goroutine\">goroutine</a>: where they are\n"
                        "<li><a href=\"" ROOT_PATH
                        "/block\">block</a>: the time in locks, channels and selects\n");
    if (endpoint->profiles & PROFILE_LOST)
        buffer_add_text(&response->body,
                        "<li>lost: what nothing points to; it stops the program for a scan\n");
    buffer_add_text(&response->body,
                    "<li><a href=\"" ROOT_PATH "/cmdline\">cmdline</a>: the command\n</ul>\n");
}

static void serve_command(const struct endpoint *endpoint, struct http_response *response)
{
    char *path = xasprintf("/proc/%d/cmdline", endpoint->root);
    struct buffer cmdline = {0};

    set_text(response);
    if (file_read(path, LONGEST_COMMAND, &cmdline, NULL))
        text_add_masked_cmdline(&response->body, &cmdline, '\0');
    buffer_free(&cmdline);
    free(path);
}

static enum run_profile kind_at(const char *route)
{
    EACH_KIND (kind)
        if (profile_kinds[kind].route && strcmp(route, profile_kinds[kind].route) == 0)
            return kind;
    return RUN_PROFILE_LIMIT;
}

static void handle(void *context, const struct http_request *request,
                   struct http_response *response)
{
    struct endpoint *endpoint = context;
    const char *path = request->path;
    /* Alloy knows a wall profile by the path of Go's fgprof. */
    const char *name = strcmp(path, "/debug/fgprof") == 0      ? "wall"
                       : text_starts_with(path, ROOT_PATH "/") ? path + sizeof ROOT_PATH
                                                               : path;
    const bool is_symbol = strcmp(name, "symbol") == 0, is_allocs = strcmp(name, "allocs") == 0;
    const enum run_profile kind = is_allocs ? RUN_HEAP : kind_at(name);

    if (endpoint->token &&
        !access_has_token(http_header(request, "Authorization"), endpoint->token)) {
        refuse(response, 401, "Send the token as a bearer, or as the password of any user");
        add_header(response, "WWW-Authenticate", "Basic realm=\"vigil\"");
    } else if (!endpoint->token && !access_is_local_host(http_header(request, "Host"))) {
        refuse(response, 403, "To be reached by another name, Vigil needs " LISTEN_TOKEN_VARIABLE);
    } else if (!endpoint->token && !access_is_from_owner(request->fd)) {
        refuse(response, 403, "To answer another user, Vigil needs " LISTEN_TOKEN_VARIABLE);
    } else if (strcmp(request->method, "GET") != 0 &&
               strcmp(request->method, is_symbol ? "POST" : "HEAD") != 0) {
        refuse(response, 405, "Use GET");
        add_header(response, "Allow", is_symbol ? "GET, POST" : "GET, HEAD");
    } else if (!*name || strcmp(path, ROOT_PATH) == 0 || strcmp(path, "/") == 0) {
        serve_index(endpoint, response);
    } else if (strcmp(name, "cmdline") == 0) {
        serve_command(endpoint, response);
    } else if (strcmp(name, "goroutine") == 0 || strcmp(name, "block") == 0) {
        serve_waiting(endpoint, strcmp(name, "block") == 0, request, response);
    } else if (strcmp(name, "lost") == 0) {
        serve_lost(endpoint, response);
    } else if (is_symbol) {
        /* Every profile carries its own names. */
        set_text(response);
        buffer_add_text(&response->body, "num_symbols: 0\n");
    } else if (kind != RUN_PROFILE_LIMIT) {
        serve_profile(endpoint, kind, is_allocs, request, response);
    } else {
        refuse(response, 404, "Unknown profile; " ROOT_PATH "/ lists them");
    }
}

struct endpoint *endpoint_open(const char *text, struct error *error)
{
    const char *token = getenv(LISTEN_TOKEN_VARIABLE);
    struct address address;

    token = token && *token ? token : NULL;
    if (!address_parse(text, &address, error) ||
        !(token || address_is_loopback(&address) ||
          FAIL(error,
               "--listen %s can be reached from other machines, so it needs a token; "
               "set " LISTEN_TOKEN_VARIABLE ", or give only a port",
               text)) ||
        !http_server_load(error)) {
        errno = EINVAL;
        return NULL;
    }

    const int socket = address_listen(&address, error);

    if (socket < 0)
        return NULL;

    struct endpoint *endpoint = NEW(struct endpoint);
    char *place = address_text(&address);

    *endpoint = (struct endpoint){socket, xasprintf("http://%s" ROOT_PATH "/", place),
                                  token ? xstrdup(token) : NULL};
    free(place);
    return endpoint;
}

const char *endpoint_url(const struct endpoint *endpoint)
{
    return endpoint->url;
}

bool endpoint_start(struct endpoint *endpoint, struct live_reader *live_reader, unsigned profiles,
                    pid_t root, struct error *error)
{
    struct hold hold;

    /* From now on the recorder keeps the totals of processes that end. */
    live_reader_hold(live_reader, &hold);
    live_reader_release(live_reader, &hold);
    endpoint->live_reader = live_reader;
    endpoint->profiles = profiles;
    endpoint->root = root;
    return (endpoint->server = http_server_start(endpoint->socket, handle, endpoint, error));
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->server)
        http_server_stop(endpoint->server);
    else
        close(endpoint->socket);
    profile_free(endpoint->blocks.sum);
    free(endpoint->url);
    free(endpoint->token);
    free(endpoint);
}
