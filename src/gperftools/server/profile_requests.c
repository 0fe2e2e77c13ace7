#include "gperftools/server/profile_requests.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "profile/formats/legacy_print.h"
#include "profile/formats/pprof.h"
#include "profile/load/live.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAME_PATIENCE (20 * SECOND)
/* A request may have waited while the server was busy. */
#define LONGEST_QUEUEING (30 * SECOND)

enum { MOST_GROUPS = 1024, MEGABYTE_BITS = 20 };

struct identity {
    bool is_borrowed;
    int group_count;
    gid_t groups[MOST_GROUPS];
};

/* A recorder that runs as root must not write where its caller could not. These calls change only
 * this thread. */
static void act_as_owner(const struct profile_request *wanted, struct identity *own)
{
    own->is_borrowed = geteuid() == 0 && wanted->owner.uid != 0;
    if (!own->is_borrowed)
        return;
    own->group_count = MAX(getgroups(MOST_GROUPS, own->groups), 0);
    syscall(SYS_setgroups, 0, NULL);
    setfsgid(wanted->owner.gid);
    setfsuid(wanted->owner.uid);
}

static void act_as_self(const struct identity *own)
{
    if (!own->is_borrowed)
        return;
    setfsuid(0);
    setfsgid(getegid());
    syscall(SYS_setgroups, own->group_count, own->groups);
}

static void fail(struct outcome *outcome, const struct error *error)
{
    outcome->error = EIO;
    buffer_printf(&outcome->text, "vigil: %s", error->text);
}

/* Returns the file's size, or 0. */
static size_t save(const struct profile_request *wanted, const struct profile *profile,
                   const char *path, struct outcome *outcome)
{
    struct buffer bytes = {0};
    struct identity own;
    struct error error;

    pprof_encode(profile, &bytes);
    act_as_owner(wanted, &own);

    const size_t size = file_write(path, bytes.bytes, bytes.size, &error) ? bytes.size : 0;

    act_as_self(&own);
    if (!size)
        fail(outcome, &error);
    buffer_free(&bytes);
    return size;
}

static void remove_old_dumps(const struct profile_request *wanted)
{
    const char *prefix = path_last_part(wanted->request.path);
    char *folder = xasprintf("%.*s", (int)(prefix - wanted->request.path), wanted->request.path);
    struct identity own;

    act_as_owner(wanted, &own);

    DIR *listing = opendir(folder);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_starts_with(entry->d_name, prefix) || entry->d_name[strlen(prefix)] != '.')
            continue;

        const char *number = entry->d_name + strlen(prefix) + 1;
        const size_t digits = strspn(number, "0123456789");
        char *path = xasprintf("%s%s", folder, entry->d_name);

        if (digits >= 4 && strcmp(number + digits, ".heap") == 0 && is_profile_by_vigil(path))
            unlink(path);
        free(path);
    }
    if (listing)
        closedir(listing);
    act_as_self(&own);
    free(folder);
}

static struct profile *load(const struct profile_request *wanted, enum run_profile kind, int64_t to,
                            struct outcome *outcome)
{
    const struct range range = {MIN(wanted->hold.time, to), to, .is_cumulative = true,
                                .pid = wanted->owner.pid, .pid_time = wanted->start};
    struct error error;
    struct profile *profile =
        live_profile(wanted->recorder.live_reader, kind, range, NAME_PATIENCE, &error);

    if (!profile)
        fail(outcome, &error);
    return profile;
}

static int64_t mark_now(const struct profile_request *wanted)
{
    return live_reader_mark(wanted->recorder.live_reader, 0).time;
}

static void begin_heap(struct profile_request *wanted)
{
    struct outcome outcome = {0};

    wanted->dumps = MIN(MAX(wanted->request.dumps, 0), INT32_MAX);
    if (wanted->request.flags & REQUEST_REMOVE_OLD)
        remove_old_dumps(wanted);
    if (!(wanted->request.flags & REQUEST_FROM_BIRTH))
        wanted->heap_at_start = load(wanted, RUN_HEAP, mark_now(wanted), &outcome);
    buffer_free(&outcome.text);
    wanted->watch = (struct heap_watch){wanted->owner.pid, wanted->start};
    memcpy(wanted->watch.steps, wanted->request.steps, sizeof wanted->watch.steps);
    heap_watch_add(wanted->recorder.heap_watches, &wanted->watch);
}

struct profile_request *profile_request_open(const struct recorder_access *recorder,
                                             struct ucred owner, const struct request *request)
{
    struct profile_request *wanted = NEW(struct profile_request);
    const int64_t now = clock_now();
    const bool is_recent = request->time <= now && request->time > now - LONGEST_QUEUEING;

    wanted->kind = request->type == REQUEST_STAND_BY     ? REQUESTED_STAND_BY
                   : request->type == REQUEST_START_HEAP ? REQUESTED_HEAP
                                                         : REQUESTED_TIME;
    wanted->owner = owner;
    wanted->process_fd = (int)syscall(SYS_pidfd_open, owner.pid, 0);
    wanted->request = *request;
    wanted->recorder = *recorder;
    if (wanted->kind == REQUESTED_STAND_BY)
        return wanted;
    live_reader_hold(recorder->live_reader, &wanted->hold);
    wanted->start = MAX(wanted->hold.time - (is_recent ? now - request->time : 0), 0);
    live_reader_move_hold(recorder->live_reader, &wanted->hold, wanted->start);
    if (wanted->kind == REQUESTED_HEAP)
        begin_heap(wanted);
    return wanted;
}

void profile_request_free(struct profile_request *wanted)
{
    heap_watch_remove(wanted->recorder.heap_watches, &wanted->watch);
    live_reader_release(wanted->recorder.live_reader, &wanted->hold);
    if (wanted->process_fd >= 0)
        close(wanted->process_fd);
    if (wanted->earlier.sum)
        profile_free(wanted->earlier.sum);
    if (wanted->heap_at_start)
        profile_free(wanted->heap_at_start);
    free(wanted);
}

bool profile_request_is_orphaned(const struct profile_request *wanted)
{
    return wanted->process_fd >= 0 ? poll(&(struct pollfd){wanted->process_fd, POLLIN}, 1, 0) == 1
                                   : kill(wanted->owner.pid, 0) != 0 && errno == ESRCH;
}

void outcome_print(struct outcome *outcome)
{
    if (outcome->text.size) {
        buffer_add_byte(&outcome->text, '\n');
        write_fully(STDERR_FILENO, outcome->text.bytes, outcome->text.size);
    }
    buffer_free(&outcome->text);
}

void profile_request_count_samples(struct profile_request *wanted, struct outcome *outcome)
{
    const int64_t now = mark_now(wanted);
    struct profile *recent =
        load(wanted, wanted->request.type == REQUEST_START_WALL ? RUN_WALL : RUN_CPU, now, outcome);

    if (!recent)
        return;
    /* The pieces add up to the whole of what was ordered. */
    recent->comments.count = MIN(recent->comments.count, 1);
    merge_add(&wanted->earlier, recent, NULL);
    profile_free(recent);
    live_reader_move_hold(wanted->recorder.live_reader, &wanted->hold, now);
    outcome->count = profile_total(wanted->earlier.sum, SAMPLES_COLUMN);
}

void profile_request_write_time(struct profile_request *wanted, struct outcome *outcome)
{
    profile_request_count_samples(wanted, outcome);
    if (outcome->error || (!outcome->count && (wanted->request.flags & REQUEST_ONLY_IF_USED)))
        return;

    const size_t size = save(wanted, wanted->earlier.sum, wanted->request.path, outcome);

    if (size)
        buffer_printf(&outcome->text, "PROFILE: interrupts/evictions/bytes = %lld/0/%zu",
                      (long long)outcome->count, size);
}

/* Only what was allocated since the start can be in use. */
static void leave_out_earlier_blocks(struct profile *heap, struct profile *at_start)
{
    struct merge merge = {.sum = heap};

    ARRAY_EACH (sample, at_start->samples) {
        sample->values[ALLOC_OBJECTS] = -llabs(sample->values[ALLOC_OBJECTS]);
        sample->values[ALLOC_SPACE] = -llabs(sample->values[ALLOC_SPACE]);
        sample->values[INUSE_OBJECTS] = sample->values[INUSE_SPACE] = 0;
    }
    at_start->comments.count = at_start->duration = 0;
    merge_add(&merge, at_start, NULL);
    ARRAY_EACH (sample, heap->samples)
        for (size_t i = 0; i < INUSE_OBJECTS; i++) {
            sample->values[i] = MAX(sample->values[i], 0);
            sample->values[INUSE_OBJECTS + i] =
                MIN(sample->values[INUSE_OBJECTS + i], sample->values[i]);
        }
}

static struct profile *load_heap(struct profile_request *wanted, int64_t time,
                                 struct outcome *outcome)
{
    struct profile *heap = load(wanted, RUN_HEAP, time, outcome);

    if (!heap)
        return NULL;

    const int64_t end = heap->time + heap->duration;

    heap->comments.count = MIN(heap->comments.count, 1);
    if (wanted->heap_at_start)
        leave_out_earlier_blocks(heap, wanted->heap_at_start);
    heap = live_without_zeros(heap);
    heap->duration = MAX(time - wanted->start, 0);
    heap->time = end - heap->duration;
    return heap;
}

/* A number that someone else's file has is passed over. */
static char *next_dump_path(struct profile_request *wanted)
{
    struct identity own;
    char *path = NULL;

    act_as_owner(wanted, &own);
    do {
        free(path);
        path = xasprintf("%s.%04lld.heap", wanted->request.path, (long long)++wanted->dumps);
    } while (file_type(path) && !is_profile_by_vigil(path));
    act_as_self(&own);
    return path;
}

static void dump(struct profile_request *wanted, int64_t time, const char *reason,
                 struct outcome *outcome)
{
    struct profile *heap = load_heap(wanted, time, outcome);

    if (heap && (heap->samples.count || !(wanted->request.flags & REQUEST_ONLY_IF_USED))) {
        char *path = next_dump_path(wanted);

        if (save(wanted, heap, path, outcome))
            buffer_printf(&outcome->text, "Dumping heap profile to %s (%s%s%lld MB in use)", path,
                          reason, *reason ? ", " : "",
                          (long long)profile_total(heap, INUSE_SPACE) >> MEGABYTE_BITS);
        free(path);
    }
    if (heap)
        profile_free(heap);
    outcome->count = wanted->dumps;
}

static void dump_crossings(struct profile_request *wanted)
{
    static const char *const reasons[HEAP_MEASURES] = {
        "allocation interval", "deallocation interval", "in-use interval", "time interval"};
    struct heap_crossing crossing;

    /* Not for ever, if they come faster than they can be written. */
    for (size_t i = 0; i < MOST_WAITING_CROSSINGS &&
                       heap_watch_take(wanted->recorder.heap_watches, &wanted->watch, &crossing);
         i++) {
        struct outcome outcome = {0};

        dump(wanted, crossing.time, reasons[crossing.measure], &outcome);
        outcome_print(&outcome);
    }
}

void profile_request_dump_heap(struct profile_request *wanted, const char *reason,
                               struct outcome *outcome)
{
    const int64_t now = mark_now(wanted);

    dump_crossings(wanted);
    if (reason)
        dump(wanted, now, reason, outcome);
    outcome->count = wanted->dumps;
}

void profile_request_print_heap(struct profile_request *wanted, struct outcome *outcome)
{
    struct profile *heap = load_heap(wanted, mark_now(wanted), outcome);

    if (heap) {
        legacy_print_heap(heap, &outcome->text);
        profile_free(heap);
    }
}

void profile_request_tend(struct profile_request *wanted)
{
    struct outcome outcome = {0};

    if (wanted->kind == REQUESTED_HEAP)
        dump_crossings(wanted);
    if (wanted->kind == REQUESTED_STAND_BY ||
        !live_reader_has_moved_on(wanted->recorder.live_reader, wanted->hold.time))
        return;
    if (wanted->kind == REQUESTED_TIME) {
        profile_request_write_time(wanted, &outcome);
    } else {
        const int64_t now = mark_now(wanted);

        dump_crossings(wanted);
        /* A later segment would no longer know a process that has ended. */
        if (!profile_request_is_orphaned(wanted))
            live_reader_move_hold(wanted->recorder.live_reader, &wanted->hold, now);
    }
    buffer_free(&outcome.text);
}
