/* Finds the runtime's variables by how its functions use them, since a stripped program still has
 * the names of its functions. The rules hold with and without inlining. */
#include "runtime/go/layout.h"

#include "arch/go.h"
#include "base/text/escape.h"

#include <stdio.h>

enum { MOST_USES = 512, LARGEST_FUNCTION = 32 << 10 };

struct uses {
    struct code function;
    size_t count;
    struct go_use items[MOST_USES];
};

#define EACH_USE(use, uses, kinds)                                                                \
    for (const struct go_use *(use) = (uses).items; (use) < (uses).items + (uses).count; (use)++) \
        if ((use)->kind & (kinds))

static uint64_t function_named(const struct go_search *search, const char *name, uint64_t *size)
{
    char full[64];

    snprintf(full, sizeof full, "%s%s",
             text_starts_with(name, "sync.") || strchr(name, '/') ? "" : "runtime.", name);
    return go_table_function(search->table, full, size);
}

/* `fallback` holds the same code in builds that have inlined the function away. It may be NULL. */
static struct uses uses_in(const struct go_search *search, const char *name, const char *fallback)
{
    uint64_t size, entry = function_named(search, name, &size);
    struct uses uses;

    if (!entry && fallback)
        entry = function_named(search, fallback, &size);

    const struct bytes bytes = image_at(search->image, entry);

    uses.function = (struct code){entry, bytes.data, MIN(MIN(size, bytes.size), LARGEST_FUNCTION)};
    uses.count = go_find_uses(&uses.function, uses.items, MOST_USES);
    return uses;
}

static bool has(const struct uses *uses, unsigned kinds, uint64_t value)
{
    EACH_USE (use, *uses, kinds)
        if (use->value == value)
            return true;
    return false;
}

/* Counts from 0, and gives 0 if there are too few. */
static uint64_t nth(const struct uses *uses, unsigned kinds, size_t number)
{
    EACH_USE (use, *uses, kinds)
        if (number-- == 0)
            return use->value;
    return 0;
}

static uint64_t last_before(const struct uses *uses, unsigned kinds, struct go_use mark)
{
    uint64_t last = 0;

    EACH_USE (use, *uses, kinds | mark.kind) {
        if (use->kind != mark.kind)
            last = use->value;
        else if (use->value == mark.value)
            return last;
    }
    return 0;
}

static struct go_use call_of(const struct go_search *search, const char *name)
{
    return (struct go_use){GO_CALLS, function_named(search, name, &(uint64_t){0})};
}

static void find_scheduler(struct go_search *search, struct go_layout *layout)
{
    static const char second_reason[] = "GC assist marking";
    struct uses uses = uses_in(search, "atomicAllG", "forEachGRace");

    layout->goroutine_count = nth(&uses, GO_LOADS, 0);
    layout->goroutines = nth(&uses, GO_LOADS, 1);
    uses = uses_in(search, "mcommoninit", NULL);
    EACH_USE (use, uses, GO_LOADS)
        if (!layout->machines && has(&uses, GO_POINTS, use->value))
            layout->machines = use->value;
    uses = uses_in(search, "waitReason.String", "goroutineheader");
    EACH_USE (use, uses, GO_POINTS) {
        char text[sizeof second_reason - 1];

        if (bytes_u64(image_at(search->image, use->value), 24) == sizeof text &&
            bytes_read(image_at(search->image, go_search_pointer(search, use->value + 16)), 0, text,
                       sizeof text) &&
            memcmp(text, second_reason, sizeof text) == 0)
            layout->reasons = use->value;
    }
}

static struct go_witness witness_of(const struct uses *uses)
{
    const struct code *code = &uses->function;

    return (struct go_witness){code->address, code->size,
                               code->size ? hash_bytes(code->bytes, code->size) : 0};
}

/* A rate is written to, so two functions must agree on it: one that draws the next sample from it,
 * and one that sets it from GODEBUG. */
static void find_heap_rate(const struct go_search *search, struct go_layout *layout)
{
    const struct uses drawing = uses_in(search, "nextSample", "profilealloc");
    const struct uses setting = uses_in(search, "parsegodebug", "parsedebugvars");
    const uint64_t rate = last_before(&drawing, GO_LOADS, call_of(search, "fastexprand"));

    layout->heap_rate = has(&setting, GO_STORES, rate) ? rate : 0;
    layout->witnesses[0] = witness_of(&drawing);
}

/* Likewise: a waiter asks whether to note the time, and whoever wakes it whether to keep that. */
static void find_mutex_rate(const struct go_search *search, struct go_layout *layout)
{
    const struct uses waiting = uses_in(search, "semacquire1", NULL);
    const struct uses waking = uses_in(search, "sync.event", "mutexevent");
    const uint64_t rate = nth(&waking, GO_LOADS, 0);

    /* On AArch64, the waiter first loads a byte that tells which atomics the processor has. */
    const bool is_agreed =
        rate == nth(&waiting, GO_LOADS, 1) ||
        (rate == nth(&waiting, GO_LOADS, 2) && rate != nth(&waiting, GO_LOADS, 0));

    layout->mutex_rate = is_agreed ? rate : 0;
    layout->witnesses[1] = witness_of(&waking);
}

static void find_buckets(const struct go_search *search, struct go_layout *layout)
{
    enum { BUCKET_HEAD = 48, CYCLES = 4 };
    const struct uses adding = uses_in(search, "stkbucket", NULL);
    struct uses uses = uses_in(search, "mProf_FlushLocked", NULL);
    uint64_t previous = 1, lists = 0;

    EACH_USE (use, uses, GO_TOUCHES)
        if (has(&adding, GO_TOUCHES, use->value))
            layout->heap_buckets = use->value;
    /* The lists of blocking and of mutexes come next, and the linker sorts them by name. */
    EACH_USE (use, adding, GO_TOUCHES) {
        if (use->value != previous && (lists || previous == layout->heap_buckets) && lists++ < 2)
            layout->mutex_buckets = MAX(layout->mutex_buckets, use->value);
        previous = use->value;
    }
    /* 1.18 takes a lock first. */
    uses = uses_in(search, "mProf_Free", NULL);
    layout->heap_cycle = nth(&uses, search->table->release == 18 ? GO_LOADS : GO_TOUCHES, 0);
    /* Allocations and frees, and until 1.27 the bytes of each. */
    uses = uses_in(search, "newBucket", NULL);
    for (uint64_t size = 16; size <= 32; size += 16)
        if (has(&uses, GO_COUNTS, BUCKET_HEAD + CYCLES * size))
            layout->counters_size = size;
}

static void find_statistics(const struct go_search *search, struct go_layout *layout)
{
    enum {
        SMALLEST = (5 + 2 * GO_SIZE_CLASSES) * 8,
        LARGEST = SMALLEST + GO_LARGEST_STATISTICS_HEAD
    };
    static const char acquire[] = "(*consistentHeapStats).acquire";
    struct uses uses = uses_in(search, acquire, NULL);
    uint16_t *sizes = layout->class_sizes;

    EACH_USE (use, uses, GO_COUNTS)
        if (use->value >= SMALLEST && use->value <= LARGEST && use->value % 8 == 0)
            layout->statistics_size = use->value;
    uses = uses_in(search, "roundupsize", "growslice");
    EACH_USE (use, uses, GO_POINTS)
        if (bytes_read(image_at(search->image, use->value), 0, sizes, sizeof layout->class_sizes) &&
            sizes[1] == 8 && sizes[GO_SIZE_CLASSES - 1] == 32768)
            break;
    uses = uses_in(search, "(*mcache).refill", NULL);
    if (layout->statistics_size && sizes[GO_SIZE_CLASSES - 1] == 32768)
        layout->statistics = last_before(&uses, GO_POINTS, call_of(search, acquire));
}

static void find_collector(const struct go_search *search, struct go_layout *layout)
{
    static const struct go_use all_swept = {GO_COUNTS, 1U << 31};
    struct uses uses = uses_in(search, "isSweepDone", "bgsweep");

    layout->sweep_state = last_before(&uses, GO_LOADS, all_swept);
    if (!layout->sweep_state)
        layout->sweep_state =
            last_before(&uses, GO_POINTS, call_of(search, "(*activeSweep).isDone"));
    uses = uses_in(search, "gcMarkTermination", NULL);
    EACH_USE (use, uses, GO_POINTS)
        if (has(&uses, GO_POINTS, use->value + GO_PAUSES * 8) &&
            has(&uses, GO_LOADS, use->value + 2 * GO_PAUSES * 8))
            layout->pauses = use->value;
}

static void find_labelling(const struct go_search *search, struct go_layout *layout)
{
    static const char adding[] = "runtime/pprof.WithLabels";
    const uint64_t adder = call_of(search, adding).value;
    struct instruction instruction;
    bool has_called = false;

    layout->has_labels = call_of(search, "runtime/pprof.runtime_setProfLabel").value;
    if (!layout->has_labels || !adder)
        return;

    const struct code code = uses_in(search, "runtime/pprof.Do", NULL).function;
    const struct uses uses = uses_in(search, adding, NULL);

    for (size_t i = 0; i < GO_LABEL_TYPES; i++)
        layout->label_types[i] = nth(&uses, GO_POINTS, i);
    for (uint64_t at = code.address; code_decode(&code, at, &instruction); at = instruction.next) {
        if (has_called && instruction.effect == EFFECT_STORE && instruction.to == REGISTER_SP &&
            instruction.from == go_convention.second_result_register) {
            layout->labelling_start = instruction.next;
            layout->labelling_end = code.address + code.size;
            layout->context_slot = (uint64_t)instruction.amount;
            return;
        }
        if (instruction.flow == FLOW_CALL)
            has_called = instruction.target == adder;
    }
}

void go_find_variables(struct go_search *search, struct go_layout *layout, uint64_t *g, uint64_t *p)
{
    struct uses uses = uses_in(search, "malg", NULL);

    *g = nth(&uses, GO_POINTS, 0);
    uses = uses_in(search, "procresize", NULL);
    EACH_USE (use, uses, GO_POINTS)
        if (go_type_has_field(search, use->value, "mcache"))
            *p = use->value;
    uses = uses_in(search, "gcMarkTinyAllocs", NULL);
    if (nth(&uses, GO_LOADS, 1) == nth(&uses, GO_LOADS, 0) + 8) /* a slice's length */
        layout->processors = nth(&uses, GO_LOADS, 0);
    find_scheduler(search, layout);
    find_labelling(search, layout);
    find_buckets(search, layout);
    find_statistics(search, layout);
    find_collector(search, layout);
    find_heap_rate(search, layout);
    find_mutex_rate(search, layout);
}
