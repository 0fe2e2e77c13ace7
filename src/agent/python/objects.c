/* Python cuts its small objects out of arenas, which it maps itself. By default each arena counts
 * as one block of the line that needed it, which costs nothing. With a fixed heap rate the agent
 * stands in front of Python's allocator, and counts the objects instead. */
#include "agent/python/python.h"

#include "agent/heap/heap.h"
#include "agent/loader/lookup.h"

enum { DOMAIN_MEMORY = 1, DOMAIN_OBJECTS = 2 };
enum { KNOWN_ARENAS = 1 << 16, SMALL_ARENA = 256 << 10, SIZE_STEP = 16, CLASS_OFFSET = 36 };

struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *arena, size_t size);
};

struct object_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeros)(void *context, size_t count, size_t each);
    void *(*resize)(void *context, void *block, size_t size);
    void (*release)(void *context, void *block);
};

static struct arena_allocator arenas;
static struct object_allocator objects;

/* The arenas whose objects are counted. Each starts in the span of addresses that is its index. */
static _Atomic uintptr_t *divided;
static _Atomic unsigned arena_bits;

__thread bool python_is_mapping;
static __thread bool is_making_object;

static _Atomic uintptr_t *entry_for(uintptr_t address)
{
    return &divided[(address >> arena_bits) % KNOWN_ARENAS];
}

static void *allocate_arena(void *context, size_t size)
{
    python_is_mapping = true;

    void *arena = arenas.allocate(context, size);

    python_is_mapping = false;
    if (arena && is_making_object) {
        arena_bits = (unsigned)__builtin_ctzl(size);
        if (atomic_compare_exchange_strong(entry_for((uintptr_t)arena), &(uintptr_t){0},
                                           (uintptr_t)arena))
            return arena;
    }
    /* The smaller ones hold the interpreter's frames. */
    if (arena)
        heap_count_pooled(arena, size, size, size >= SMALL_ARENA);
    return arena;
}

static void release_arena(void *context, void *arena, size_t size)
{
    if (arena && (!divided || !atomic_compare_exchange_strong(entry_for((uintptr_t)arena),
                                                              &(uintptr_t){(uintptr_t)arena}, 0)))
        heap_release_pooled(arena, size);
    arenas.release(context, arena, size);
}

/* 0 unless it lies in such an arena. The larger ones come from malloc, which counts them. */
static size_t room_of_object(const void *block)
{
    const uintptr_t address = (uintptr_t)block, size = (uintptr_t)1 << arena_bits;
    const uintptr_t pool = address & -(uintptr_t)(size > SMALL_ARENA ? 16 << 10 : 4 << 10);

    if (address < size ||
        (address - *entry_for(address) >= size && address - *entry_for(address - size) >= size))
        return 0;
    return (*(const uint32_t *)(pool + CLASS_OFFSET) + (size_t)1) * SIZE_STEP;
}

static void *count_object(void *block, size_t size)
{
    const size_t room = room_of_object(block);

    is_making_object = false;
    if (room)
        heap_count_pooled(block, size < room ? size : room, room, false);
    return block;
}

static void *allocate_object(void *context, size_t size)
{
    is_making_object = true;
    return count_object(objects.allocate(context, size), size);
}

static void *allocate_zeros(void *context, size_t count, size_t each)
{
    is_making_object = true;
    return count_object(objects.allocate_zeros(context, count, each), count * each);
}

static void forget_object(void *block)
{
    const size_t room = room_of_object(block);

    if (room)
        heap_release_pooled(block, room);
}

static void *resize_object(void *context, void *block, size_t size)
{
    forget_object(block);
    is_making_object = true;

    void *resized = objects.resize(context, block, size);

    count_object(resized ? resized : block, size);
    return resized;
}

static void release_object(void *context, void *block)
{
    forget_object(block);
    objects.release(context, block);
}

/* Each context stays as it is, so a thread that meets a half-written allocator comes to no harm. */
static void count_objects(void)
{
    void (*get)(int, struct object_allocator *) = lookup_first("PyMem_GetAllocator");
    void (*set)(int, struct object_allocator *) = lookup_first("PyMem_SetAllocator");

    if (!get || !set || (!divided && !(divided = memory_map(KNOWN_ARENAS * sizeof *divided))))
        return;
    get(DOMAIN_OBJECTS, &objects);
    for (int domain = DOMAIN_MEMORY; domain <= DOMAIN_OBJECTS; domain++) {
        struct object_allocator present;

        get(domain, &present);
        if (present.allocate == objects.allocate)
            set(domain, &(struct object_allocator){present.context, allocate_object, allocate_zeros,
                                                   resize_object, release_object});
    }
}

void python_count_heap(bool by_object)
{
    void (*get)(struct arena_allocator *) = lookup_first("PyObject_GetArenaAllocator");
    void (*set)(struct arena_allocator *) = lookup_first("PyObject_SetArenaAllocator");
    int (*is_running)(void) = lookup_first("Py_IsInitialized");
    struct arena_allocator present;

    if (!get || !set)
        return;
    get(&present);
    /* If another tool has come in between, the agent is still behind it. */
    if (arenas.allocate && present.allocate != arenas.allocate)
        return;
    /* Arenas from before will be freed, and were never counted. */
    if (!arenas.allocate && is_running && is_running())
        allocator.uncounted = HEAP_UNMEASURED;
    arenas = present;
    set(&(struct arena_allocator){present.context, allocate_arena, release_arena});
    if (by_object)
        count_objects();
}
