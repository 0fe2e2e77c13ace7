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
/* A request may have waited while the desk was busy. */
#define LONGEST_QUEUEING (30 * SECOND)

enum { MOST_GROUPS = 1024, MEGABYTE_BITS = 20 };

struct identity {
    bool is_borrowed;
    int group_count;
    gid_t groups[MOST_GROUPS];
};

/* A recorder that runs as root must not write where its caller could not. These calls change only
 * this thread. */
static void act_as_owner(const struct order *order, struct identity *own)
{
    own->is_borrowed = geteuid() == 0 && order->owner.uid != 0;
    if (!own->is_borrowed)
        return;
    own->group_count = MAX(getgroups(MOST_GROUPS, own->groups), 0);
    syscall(SYS_setgroups, 0, NULL);
    setfsgid(order->owner.gid);
    setfsuid(order->owner.uid);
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
static size_t save(const struct order *order, const struct profile *profile, const char *path,
                   struct outcome *outcome)
{
    struct buffer bytes = {0};
    struct identity own;
    struct error error;

    pprof_encode(profile, &bytes);
    act_as_owner(order, &own);

    const size_t size = file_write(path, bytes.bytes, bytes.size, &error) ? bytes.size : 0;

    act_as_self(&own);
    if (!size)
        fail(outcome, &error);
    buffer_free(&bytes);
    return size;
}

static void remove_old_dumps(const struct order *order)
{
    const char *prefix = path_last_part(order->request.path);
    char *folder = xasprintf("%.*s", (int)(prefix - order->request.path), order->request.path);
    struct identity own;

    act_as_owner(order, &own);

    DIR *listing = opendir(folder);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_starts_with(entry->d_name, prefix) || entry->d_name[strlen(prefix)] != '.')
            continue;

        const char *number = entry->d_name + strlen(prefix) + 1;
        const size_t digits = strspn(number, "0123456789");

        if (digits >= 4 && strcmp(number + digits, ".heap") == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    act_as_self(&own);
    free(folder);
}

static struct profile *load(const struct order *order, enum run_profile kind, int64_t to,
                            struct outcome *outcome)
{
    const struct range range = {MIN(order->hold.time, to), to, .is_cumulative = true,
                                .pid = order->owner.pid, .pid_time = order->start};
    struct error error;
    struct profile *profile = live_profile(order->recorder.tap, kind, range, NAME_PATIENCE, &error);

    if (!profile)
        fail(outcome, &error);
    return profile;
}

static int64_t mark_now(const struct order *order)
{
    return tap_mark(order->recorder.tap, 0).time;
}

static void begin_heap(struct order *order)
{
    struct outcome outcome = {0};

    order->dumps = MIN(MAX(order->request.dumps, 0), INT32_MAX);
    if (order->request.flags & REQUEST_REMOVE_OLD)
        remove_old_dumps(order);
    if (!(order->request.flags & REQUEST_FROM_BIRTH))
        order->heap_at_start = load(order, RUN_HEAP, mark_now(order), &outcome);
    buffer_free(&outcome.text);
    order->watch = (struct heap_watch){order->owner.pid, order->start};
    memcpy(order->watch.steps, order->request.steps, sizeof order->watch.steps);
    heap_watch_add(order->recorder.heap_watches, &order->watch);
}

struct order *order_open(const struct recorder_access *recorder, struct ucred owner,
                         const struct request *request)
{
    struct order *order = NEW(struct order);
    const int64_t now = clock_now();
    const bool is_recent = request->time <= now && request->time > now - LONGEST_QUEUEING;

    order->kind = request->type == REQUEST_STAND_BY     ? ORDER_STAND_BY
                  : request->type == REQUEST_START_HEAP ? ORDER_HEAP
                                                        : ORDER_TIME;
    order->owner = owner;
    order->process_fd = (int)syscall(SYS_pidfd_open, owner.pid, 0);
    order->request = *request;
    order->recorder = *recorder;
    if (order->kind == ORDER_STAND_BY)
        return order;
    tap_hold(recorder->tap, &order->hold);
    order->start = MAX(order->hold.time - (is_recent ? now - request->time : 0), 0);
    tap_move_hold(recorder->tap, &order->hold, order->start);
    if (order->kind == ORDER_HEAP)
        begin_heap(order);
    return order;
}

void order_free(struct order *order)
{
    heap_watch_remove(order->recorder.heap_watches, &order->watch);
    tap_release(order->recorder.tap, &order->hold);
    if (order->process_fd >= 0)
        close(order->process_fd);
    if (order->earlier.sum)
        profile_free(order->earlier.sum);
    if (order->heap_at_start)
        profile_free(order->heap_at_start);
    free(order);
}

bool order_is_orphaned(const struct order *order)
{
    return order->process_fd >= 0 ? poll(&(struct pollfd){order->process_fd, POLLIN}, 1, 0) == 1
                                  : kill(order->owner.pid, 0) != 0 && errno == ESRCH;
}

void outcome_print(struct outcome *outcome)
{
    if (outcome->text.size) {
        buffer_add_byte(&outcome->text, '\n');
        write_fully(STDERR_FILENO, outcome->text.bytes, outcome->text.size);
    }
    buffer_free(&outcome->text);
}

void order_count_samples(struct order *order, struct outcome *outcome)
{
    const int64_t now = mark_now(order);
    struct profile *recent =
        load(order, order->request.type == REQUEST_START_WALL ? RUN_WALL : RUN_CPU, now, outcome);

    if (!recent)
        return;
    /* The pieces add up to the whole of what was ordered. */
    recent->comments.count = MIN(recent->comments.count, 1);
    merge_add(&order->earlier, recent, NULL);
    profile_free(recent);
    tap_move_hold(order->recorder.tap, &order->hold, now);
    outcome->count = profile_total(order->earlier.sum, SAMPLES_COLUMN);
}

void order_write_time(struct order *order, struct outcome *outcome)
{
    order_count_samples(order, outcome);
    if (outcome->error || (!outcome->count && (order->request.flags & REQUEST_ONLY_IF_USED)))
        return;

    const size_t size = save(order, order->earlier.sum, order->request.path, outcome);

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

static struct profile *load_heap(struct order *order, int64_t time, struct outcome *outcome)
{
    struct profile *heap = load(order, RUN_HEAP, time, outcome);

    if (!heap)
        return NULL;

    const int64_t end = heap->time + heap->duration;

    heap->comments.count = MIN(heap->comments.count, 1);
    if (order->heap_at_start)
        leave_out_earlier_blocks(heap, order->heap_at_start);
    heap = live_without_zeros(heap);
    heap->duration = MAX(time - order->start, 0);
    heap->time = end - heap->duration;
    return heap;
}

static void dump(struct order *order, int64_t time, const char *reason, struct outcome *outcome)
{
    struct profile *heap = load_heap(order, time, outcome);

    if (heap && (heap->samples.count || !(order->request.flags & REQUEST_ONLY_IF_USED))) {
        char *path = xasprintf("%s.%04lld.heap", order->request.path, (long long)++order->dumps);

        if (save(order, heap, path, outcome))
            buffer_printf(&outcome->text, "Dumping heap profile to %s (%s%s%lld MB in use)", path,
                          reason, *reason ? ", " : "",
                          (long long)profile_total(heap, INUSE_SPACE) >> MEGABYTE_BITS);
        free(path);
    }
    if (heap)
        profile_free(heap);
    outcome->count = order->dumps;
}

static void dump_crossings(struct order *order)
{
    static const char *const reasons[HEAP_MEASURES] = {
        "allocation interval", "deallocation interval", "in-use interval", "time interval"};
    struct heap_crossing crossing;

    /* Not for ever, if they come faster than they can be written. */
    for (size_t i = 0; i < MOST_WAITING_CROSSINGS &&
                       heap_watch_take(order->recorder.heap_watches, &order->watch, &crossing);
         i++) {
        struct outcome outcome = {0};

        dump(order, crossing.time, reasons[crossing.measure], &outcome);
        outcome_print(&outcome);
    }
}

void order_dump_heap(struct order *order, const char *reason, struct outcome *outcome)
{
    const int64_t now = mark_now(order);

    dump_crossings(order);
    if (reason)
        dump(order, now, reason, outcome);
    outcome->count = order->dumps;
}

void order_print_heap(struct order *order, struct outcome *outcome)
{
    struct profile *heap = load_heap(order, mark_now(order), outcome);

    if (heap) {
        legacy_print_heap(heap, &outcome->text);
        profile_free(heap);
    }
}

void order_tend(struct order *order)
{
    struct outcome outcome = {0};

    if (order->kind == ORDER_HEAP)
        dump_crossings(order);
    if (order->kind == ORDER_STAND_BY || !tap_has_moved_on(order->recorder.tap, order->hold.time))
        return;
    if (order->kind == ORDER_TIME) {
        order_write_time(order, &outcome);
    } else {
        const int64_t now = mark_now(order);

        dump_crossings(order);
        /* A later segment would no longer know a process that has ended. */
        if (!order_is_orphaned(order))
            tap_move_hold(order->recorder.tap, &order->hold, now);
    }
    buffer_free(&outcome.text);
}
