/* Generated code. An address may hold one function after another, so a frame is known by its
 * *place*: the address, with in its top bits which of them it was.
 *
 * Names may come late, as from a map that is written at exit. Until then the recorder watches the
 * bytes at each address that it has sampled. Code that has changed was another function's, and
 * never gets the name of what took its place. */
#include "runtime/runtime.h"

#include "base/duty.h"
#include "runtime/jit/name_file.h"
#include "runtime/jit/spelling.h"
#include "symbols/elf/locate.h"
#include "unwind/code.h"

#include <pthread.h>

enum {
    /* The top bits count a place's holders, or from here on its watches. */
    UNCERTAIN = (1 << 14) - 1,
    FIRST_WATCH = 1 << 14,
    MOST_WATCHES = 1 << 16,
    WATCHED_BYTES = 32,
    PATCHED_BYTES = 12, /* A compiler may redirect a call or two within a function that stays. */
    WATCH_DUTY = 100,
};
#define POLL_PERIOD (2 * MILLISECOND)
#define SEARCH_PERIOD (50 * MILLISECOND)

struct watch {
    uint64_t address;
    uint32_t ordinal;
    bool has_bytes, is_settled;
    int64_t first_seen, last_same, changed_by;
    const char *name;
    uint8_t bytes[WATCHED_BYTES];
};

struct jit {
    pthread_mutex_t lock;
    struct name_file file;
    struct announcements announcements;
    struct jit *parent; /* It names the code that a fork inherited. */
    struct advice advice;
    bool is_closed;
    int64_t born, next_poll, next_watch;
    uint64_t failed_watches;
    ARRAY(struct watch) watches;
    ARRAY(uint32_t) unsettled;
    struct map by_place, watch_counts; /* to a watch's index + 1; by address */
    holder_list holders;
    struct arena strings;
    uint8_t after_call[TRAMPOLINE_END_SIZE]; /* The last that was read outlasts the process. */
};

static void *adopt(pid_t pid, void *parent)
{
    struct jit *jit = NEW(struct jit);

    pthread_mutex_init(&jit->lock, NULL);
    name_file_begin(&jit->file, pid);
    jit->parent = parent;
    jit->advice = spelling_advise(pid);
    jit->born = runtimes_moment();
    return jit;
}

static uint64_t place_at(uint64_t address, uint64_t ordinal)
{
    return address | ordinal << JIT_ADDRESS_BITS;
}

static struct watch *watch_at(const struct jit *jit, uint64_t place)
{
    const uint64_t number = map_get(&jit->by_place, place);

    return number ? &jit->watches.items[number - 1] : NULL;
}

static void look_again(struct jit *jit, struct watch *watch)
{
    const int64_t now = clock_now();
    uint8_t bytes[WATCHED_BYTES];
    size_t different = 0;

    if (watch->changed_by ||
        !process_read(jit->file.pid, watch->address & -(uint64_t)sizeof bytes, bytes, sizeof bytes))
        return;
    if (!watch->has_bytes)
        memcpy(watch->bytes, bytes, sizeof bytes);
    watch->has_bytes = true;
    for (size_t i = 0; i < sizeof bytes; i++)
        different += bytes[i] != watch->bytes[i];
    if (different <= PATCHED_BYTES) {
        watch->last_same = now;
        return;
    }
    watch->changed_by = clock_now();
    announcements_note_change(&jit->announcements, watch->last_same + 1);
    announcements_note_change(&jit->announcements, watch->changed_by);
}

/* Does nothing while its address has no holder. */
static void settle(struct jit *jit, struct watch *watch)
{
    const holder_list *holders = &jit->holders;

    announcements_at(&jit->announcements, watch->address, &jit->holders);
    if (!holders->count)
        return;
    look_again(jit, watch);

    ptrdiff_t index =
        holder_during(holders, watch->first_seen, watch->changed_by ? watch->last_same : INT64_MAX);

    /* A map that came late, with as many functions as were seen there, has them in order. */
    if (index < 0 && holders->count > 1 &&
        holders->count == map_get(&jit->watch_counts, watch->address))
        index = watch->ordinal;
    watch->name = index >= 0 ? holders->items[index]->name : NULL;
    watch->is_settled = true;
    jit->failed_watches += !watch->name;
}

static void read_more(struct jit *jit)
{
    const size_t known = jit->announcements.links.count;
    size_t kept = 0;

    if (!jit->is_closed)
        name_file_read(&jit->file, &jit->announcements);
    if (jit->announcements.links.count == known)
        return;
    ARRAY_EACH (index, jit->unsettled) {
        settle(jit, &jit->watches.items[*index]);
        if (!jit->watches.items[*index].is_settled)
            jit->unsettled.items[kept++] = *index;
    }
    jit->unsettled.count = kept;
}

static uint64_t count_reuses(void *code)
{
    struct jit *jit = code;
    const int64_t now = clock_now();

    pthread_mutex_lock(&jit->lock);
    if (now >= jit->next_poll) {
        read_more(jit);
        jit->next_poll = now + (jit->file.fd < 0 ? SEARCH_PERIOD : POLL_PERIOD);
    }
    if (now >= jit->next_watch && jit->unsettled.count) {
        const int64_t began = duty_begin();

        ARRAY_EACH (index, jit->unsettled)
            look_again(jit, &jit->watches.items[*index]);
        jit->next_watch = MAX(duty_due(now, began, WATCH_DUTY), now + POLL_PERIOD);
    }

    const uint64_t reuses = jit->failed_watches << 32 |
                            announcements_changes_by(&jit->announcements, runtimes_moment());

    pthread_mutex_unlock(&jit->lock);
    return reuses;
}

static uint64_t watched_place(struct jit *jit, uint64_t address, int64_t time)
{
    const uint64_t count = map_get(&jit->watch_counts, address);
    const struct watch *last =
        count ? watch_at(jit, place_at(address, FIRST_WATCH + count - 1)) : NULL;

    if (last && (!last->changed_by || time <= last->last_same))
        return place_at(address, FIRST_WATCH + count - 1);
    if ((last && time < last->changed_by) || count == UNCERTAIN ||
        jit->watches.count == MOST_WATCHES)
        return place_at(address, UNCERTAIN);
    ARRAY_PUSH(jit->unsettled, (uint32_t)jit->watches.count);
    ARRAY_PUSH(jit->watches,
               (struct watch){address, (uint32_t)count, .first_seen = time, .last_same = time});
    look_again(jit, &jit->watches.items[jit->watches.count - 1]);
    map_put(&jit->watch_counts, address, count + 1);
    map_put(&jit->by_place, place_at(address, FIRST_WATCH + count), jit->watches.count);
    return place_at(address, FIRST_WATCH + count);
}

static uint64_t place_of(void *code, uint64_t address)
{
    struct jit *jit = code;

    pthread_mutex_lock(&jit->lock);
    if (jit->file.fd >= 0 || !jit->next_poll)
        read_more(jit);

    const int64_t time = runtimes_moment();

    announcements_at(&jit->announcements, address, &jit->holders);

    const ptrdiff_t index = holder_during(&jit->holders, time, time);
    const uint64_t place = jit->holders.count
                               ? place_at(address, index >= 0 ? MIN(index, UNCERTAIN) : UNCERTAIN)
                               : watched_place(jit, address, time);

    pthread_mutex_unlock(&jit->lock);
    return place;
}

static const char *inherited_name(const struct jit *child, uint64_t address)
{
    const char *name = NULL;

    for (struct jit *jit = child->parent; jit && !name; child = jit, jit = jit->parent) {
        pthread_mutex_lock(&jit->lock);
        announcements_at(&jit->announcements, address, &jit->holders);

        const ptrdiff_t index = holder_during(&jit->holders, child->born, child->born);

        name = index >= 0 ? jit->holders.items[index]->name : NULL;
        pthread_mutex_unlock(&jit->lock);
    }
    return name;
}

/* With the lock. */
static bool is_pending(const struct jit *jit, uint64_t place)
{
    const struct watch *watch = watch_at(jit, place);

    return watch && !watch->is_settled && !jit->is_closed;
}

static bool may_be_named_later(void *code, uint64_t place)
{
    struct jit *jit = code;

    pthread_mutex_lock(&jit->lock);

    const bool result = is_pending(jit, place);

    pthread_mutex_unlock(&jit->lock);
    return result;
}

static const char *find_problem(const struct jit *jit, bool is_named)
{
    if (is_named || jit->announcements.links.count)
        return jit->advice.with_names;
    return jit->file.is_foreign
               ? "its /tmp/perf-PID.map belongs to another user and was ignored: remove it"
               : jit->advice.without_names;
}

static bool find_names(void *code, uint64_t place, struct names *names)
{
    struct jit *jit = code;
    const uint64_t ordinal = place >> JIT_ADDRESS_BITS, address = place - place_at(0, ordinal);

    pthread_mutex_lock(&jit->lock);

    const struct watch *watch = watch_at(jit, place);

    announcements_at(&jit->announcements, address, &jit->holders);

    const char *name = watch ? watch->name
                       : ordinal < MIN(jit->holders.count, UNCERTAIN)
                           ? jit->holders.items[ordinal]->name
                           : NULL;

    if (!name && watch && !watch->is_settled && !watch->ordinal)
        name = inherited_name(jit, address);
    names->named = name;
    names->is_provisional = !name && is_pending(jit, place);
    names->quality = name || jit->announcements.links.count ? NAMES_SYMBOLS : NAMES_EXPORTED;
    names->problem = name || (watch && !names->is_provisional) ? find_problem(jit, name) : NULL;
    arena_free(&jit->strings);
    /* Where its functions start is unknown, so all unnamed code is one. */
    names->frames[0] = spelling_parse(name ? name : "[anon]+0x0", &jit->strings);
    pthread_mutex_unlock(&jit->lock);
    return true;
}

static bool find_rule(void *code, uint64_t address, struct rule *rule)
{
    struct jit *jit = code;

    if (jit->advice.has_trampolines)
        process_read(jit->file.pid, address + 1, jit->after_call, sizeof jit->after_call);
    *rule = code_trampoline_rule(jit->after_call);
    return true;
}

static void close_jit(void *code)
{
    struct jit *jit = code;

    pthread_mutex_lock(&jit->lock);
    read_more(jit);
    name_file_end(&jit->file);
    jit->is_closed = true;
    pthread_mutex_unlock(&jit->lock);
}

static void release(void *code)
{
    struct jit *jit = code;

    name_file_end(&jit->file);
    announcements_free(&jit->announcements);
    ARRAY_FREE(jit->watches);
    ARRAY_FREE(jit->unsettled);
    ARRAY_FREE(jit->holders);
    map_free(&jit->by_place);
    map_free(&jit->watch_counts);
    arena_free(&jit->strings);
    pthread_mutex_destroy(&jit->lock);
    free(jit);
}

const struct runtime jit_runtime = {
    .name = "JIT",
    .hides_heap = spelling_language,
    .release = release,
    .rule = find_rule,
    .names = find_names,
    .adopt = adopt,
    .close = close_jit,
    .reuses = count_reuses,
    .place = place_of,
    .is_pending = may_be_named_later,
};
