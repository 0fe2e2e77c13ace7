/* Sends the thread's Python frames with each of its stacks, since a moment later they differ.
 *
 * No function of Python's is called, and no read may fault. While the thread holds the GIL, or is
 * alone, nobody else frees Python's memory: each page is tested and then read directly. Otherwise
 * the kernel does the reading. */
#include "agent/python/python.h"

#include "agent/loader/lookup.h"
#include "agent/stack.h"
#include "wire/python/chain.h"

#include <pthread.h>
#include <string.h>

enum {
    PIECE = 32, /* links in a message; a signal's stack has little room */
    SENT_CODES = 1 << 14,
    TESTED_PAGES = 1 << 10,
    WALK_BITS = 24,
    /* At a call, and not in a signal, the chain is sound. Then a page's test holds this long. */
    TRUSTED_WALKS = 256,
    /* A thread that is not Python's looks at all of Python's only now and then. */
    NEWEST_STATES = 8,
    MOST_STATES = 1 << 14,
    FULL_SEARCH_EVERY = 64,
};

static _Atomic uint64_t runtime;
static struct python_layout layout;
static struct python_memo memo;
static _Atomic uint64_t sent[SENT_CODES];
/* Each is a page's number, and that of the walk which found it readable. */
static _Atomic uint64_t tested[TESTED_PAGES];
static _Atomic uint32_t walks;

static __thread struct python_state last_state;
static __thread unsigned searches;

struct walk {
    struct python_reader reader;
    uint32_t number, trusted_walks;
    enum patience patience;
    size_t count;
    struct python_news news;
    struct python_link links[PIECE];
};

static bool is_readable(const struct walk *walk, uint64_t page)
{
    const uint64_t mask = (1 << WALK_BITS) - 1;
    _Atomic uint64_t *entry = &tested[page % TESTED_PAGES];
    const uint64_t known = atomic_load_explicit(entry, memory_order_relaxed);

    if (page && known >> WALK_BITS == page &&
        ((walk->number - known) & mask) <= walk->trusted_walks)
        return true;
    if (!calls_are_allowed(CALL_BIT(MASK)) ||
        !memory_is_readable((const void *)(page * SMALLEST_PAGE), 1))
        return false;
    atomic_store_explicit(entry, page << WALK_BITS | (walk->number & mask), memory_order_relaxed);
    return true;
}

static bool read_directly(struct python_reader *reader, void *to, uint64_t from, size_t size)
{
    if (from + size <= from)
        return false;
    for (uint64_t page = from / SMALLEST_PAGE; page <= (from + size - 1) / SMALLEST_PAGE; page++)
        if (!is_readable((const struct walk *)reader, page))
            return false;
    memcpy(to, (const void *)from, size);
    return true;
}

static bool read_by_kernel(struct python_reader *reader, void *to, uint64_t from, size_t size)
{
    (void)reader;
    return memory_read(to, from, size);
}

static struct python_news *begin_news(const struct walk *walk, size_t size,
                                      struct outgoing *outgoing)
{
    struct message *message = message_begin(MESSAGE_RUNTIME, sizeof *message,
                                            sizeof walk->news + size, walk->patience, outgoing);

    return message ? memcpy(message + 1, &walk->news, sizeof walk->news) : NULL;
}

static bool send_code(struct python_reader *reader, const struct python_code *code)
{
    _Atomic uint64_t *entry = &sent[code->id % SENT_CODES];
    struct outgoing outgoing;

    if (*entry == code->id)
        return true;

    struct python_news *news =
        begin_news((const struct walk *)reader, sizeof *code + python_code_size(code), &outgoing);

    if (!news)
        return false;

    struct python_code *copy = memcpy(news + 1, code, sizeof *code);
    const bool is_whole = python_code_copy(reader, code, copy + 1);

    news->kind = NEWS_OF_CODE;
    copy->id = is_whole ? code->id : 0;
    message_finish(&outgoing);
    if (is_whole)
        *entry = code->id;
    return is_whole;
}

static void send_links(struct walk *walk)
{
    struct outgoing outgoing;
    struct python_news *news = begin_news(walk, walk->count * sizeof *walk->links, &outgoing);

    if (news) {
        memcpy(news + 1, walk->links, walk->count * sizeof *walk->links);
        message_finish(&outgoing);
    }
    walk->news.first += (uint32_t)walk->count;
    walk->count = 0;
}

static void add_link(struct python_reader *reader, struct python_link link)
{
    struct walk *walk = (struct walk *)reader;

    if (walk->count == PIECE)
        send_links(walk);
    walk->links[walk->count++] = link;
}

/* From 3.12 the GIL lies in an interpreter, which another thread may free unless it is the first.
 * That one is part of the runtime. */
static void choose_way(struct walk *walk, struct python_state state)
{
    enum { LARGEST_RUNTIME = 1 << 20 };
    const bool is_alone = agent_has_one_thread();

    walk->trusted_walks = 0;
    walk->reader.read = is_alone || state.gil - walk->reader.runtime < LARGEST_RUNTIME
                            ? read_directly
                            : read_by_kernel;

    const bool holds_gil = state.address && !layout.is_free_threaded &&
                           python_gil_holder(&walk->reader, state.gil) == state.address;

    walk->reader.read = is_alone || holds_gil ? read_directly : read_by_kernel;
    walk->trusted_walks = holds_gil && !walk->news.is_of_timer ? TRUSTED_WALKS : 0;
}

__attribute__((noinline)) static void send_chain(uintptr_t sp, bool is_of_timer,
                                                 enum patience patience)
{
    const struct link *link = agent_link();
    const uint32_t image = link ? agent_image(link) : 0;

    if (!image)
        return;

    const struct python_thread thread = {(uintptr_t)pthread_self(), thread_id(image)};
    struct python_state state = last_state;
    struct walk walk = {{&layout, runtime, &memo, NULL, send_code, add_link},
                        ++walks,
                        .patience = patience,
                        .news = {NEWS_OF_LINKS, .is_of_timer = is_of_timer, .sp = sp}};

    choose_way(&walk, state);
    if (!python_state_is_active(&walk.reader, state.address, thread)) {
        choose_way(&walk, (struct python_state){0});
        state = python_state_find(&walk.reader, thread,
                                  searches++ % FULL_SEARCH_EVERY ? NEWEST_STATES : MOST_STATES);
        if (!state.address)
            return;
        searches = 0;
        choose_way(&walk, state);
    }
    walk.news.end = python_chain_read(&walk.reader, state.address);
    walk.news.kind = NEWS_OF_LAST_LINKS;
    send_links(&walk);
    last_state = walk.news.end == CHAIN_BROKEN ? (struct python_state){0} : state;
}

void python_send_frames(uintptr_t sp, bool is_of_timer, enum patience patience)
{
    if (atomic_load_explicit(&runtime, memory_order_acquire))
        send_chain(sp, is_of_timer, patience);
}

static const void *find_symbol(const void *context, const char *name, size_t size)
{
    (void)context, (void)size;
    return lookup_first(name);
}

bool python_is_known(void)
{
    struct python_layout found;

    return python_layout_find(&found, find_symbol, NULL);
}

void python_find(bool is_new_session)
{
    const uint64_t found = (uintptr_t)lookup_first("_PyRuntime");
    const struct link *link = agent_link();

    if (found == runtime && (!found || !is_new_session))
        return;
    if (atomic_exchange(&runtime, 0)) {
        memset(&memo, 0, sizeof memo);
        memset((void *)sent, 0, sizeof sent);
    }
    if (!found || !python_layout_find(&layout, find_symbol, NULL))
        return;
    runtime = found;
    if (link && link->heap_on)
        python_count_heap(link->fixed_heap_rate && !layout.is_free_threaded);
}
