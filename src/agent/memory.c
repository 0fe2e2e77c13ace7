/* The agent's own memory, which must not count against what the program may lock. */
#include "agent/agent.h"
#include "agent/loader/real.h"
#include "agent/registry.h"
#include "wire/system/digits.h"
#include "wire/system/lines.h"

#include <string.h>
#include <sys/resource.h>

enum { COUNT_BITS = 20 };

/* The linker marks the bounds of the agent. */
extern char __ehdr_start[] __attribute__((visibility("hidden"))),
    _end[] __attribute__((visibility("hidden")));

/* Each word is a first page and a count of pages. */
static struct registry regions;
static _Atomic bool locks_future;

struct region {
    uintptr_t start, end;
};

static uint64_t word_of(const void *memory, size_t size)
{
    return (uintptr_t)memory / SMALLEST_PAGE << COUNT_BITS |
           (size + SMALLEST_PAGE - 1) / SMALLEST_PAGE;
}

static struct region region_of(uint64_t word)
{
    const uintptr_t start = (word >> COUNT_BITS) * SMALLEST_PAGE;

    return (struct region){start, start + word % (1 << COUNT_BITS) * SMALLEST_PAGE};
}

void memory_adopt(void *memory, size_t size)
{
    registry_add(&regions, word_of(memory, size));
    if (locks_future)
        SYSTEM_CALL(UNLOCK, memory, size);
}

void *memory_map(size_t size)
{
    const long address = SYSTEM_CALL(MAP, 0, size, READ_WRITE, OWN_MEMORY, -1);

    if (address < 0)
        return NULL;
    memory_adopt((void *)address, size);
    return (void *)address;
}

bool memory_blank(void *memory, size_t size)
{
    const long address =
        SYSTEM_CALL(MAP_OVER, memory, size, READ_WRITE, OWN_MEMORY | MAP_FIXED, -1);

    if (locks_future)
        SYSTEM_CALL(UNLOCK, memory, size);
    return address >= 0;
}

void memory_unmap(void *memory, size_t size)
{
    registry_remove(&regions, word_of(memory, size));
    SYSTEM_CALL(UNMAP, memory, size);
}

/* The lowest of the agent's regions that ends after `address`; or an empty one at the very top. */
static struct region next_own_region(uintptr_t address)
{
    const struct region image = region_of(word_of(__ehdr_start, (size_t)(_end - __ehdr_start)));
    struct region next = image.end > address ? image : (struct region){UINTPTR_MAX, UINTPTR_MAX};

    for (size_t i = 0; i < REGISTRY_SIZE; i++) {
        const struct region region =
            region_of(atomic_load_explicit(&regions.words[i], memory_order_relaxed));

        if (region.end > address && region.start < next.start)
            next = region;
    }
    return next;
}

struct walk {
    bool locks;
    int flags;
    size_t size;       /* of the program's memory so far */
    struct region own; /* the next that is to be left out */
};

static void visit_mapping(const char *line, void *context)
{
    struct walk *walk = context;
    uintptr_t start = read_digits(line, 16);
    const uintptr_t end = read_digits(line + strcspn(line, "-") + 1, 16);

    while (start < end && !strstr(line, "[vsyscall]")) {
        if (walk->own.end <= start)
            walk->own = next_own_region(start);

        const uintptr_t stop = walk->own.start < end ? walk->own.start : end;

        if (start < stop)
            walk->size += stop - start;
        if (start < stop && walk->locks)
            SYSTEM_CALL(LOCK, start, stop - start, walk->flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
        start = walk->own.end;
    }
}

/* As mlockall would without the agent. */
static bool lock_program(int flags)
{
    struct walk measuring = {0}, locking = {true, flags};
    struct rlimit limit = {0};

    return calls_are_allowed(CALL_BIT(LOCK)) &&
           SYSTEM_CALL(GET_LIMIT, 0, RLIMIT_MEMLOCK, 0, &limit) == 0 &&
           lines_read("/proc/self/maps", visit_mapping, &measuring) &&
           measuring.size <= limit.rlim_cur &&
           lines_read("/proc/self/maps", visit_mapping, &locking) &&
           (!(flags & MCL_FUTURE) || real.mlockall(flags & ~MCL_CURRENT) == 0);
}

EXPORT int mlockall(int flags)
{
    const int errno_before = errno;

    if (REAL(mlockall)(flags) != 0 && !(errno == ENOMEM && lock_program(flags)))
        return -1;
    locks_future = flags & MCL_FUTURE;
    for (struct region own = {0}; (own = next_own_region(own.end)).end != UINTPTR_MAX;)
        SYSTEM_CALL(UNLOCK, own.start, own.end - own.start);
    errno = errno_before;
    return 0;
}
