#include "runtime/go/goroutines.h"
#include "runtime/go/profiles.h"
#include "symbols/module_private.h"

#include <stdio.h>

enum { MOST_TRIES = 20 }; /* to find the monitor, which may be just about to start */

#define LONGEST_UNREAD (500 * MILLISECOND)

struct go_state {
    struct goroutines set;
    struct go_heap heap;
    struct go_mutexes mutexes;
    struct go_collections collections;
    int64_t polled_at;
    bool has_seen_monitor, has_given_monitor;
};

static void *probe(const struct image *image)
{
    struct go_file *file = image_is_go(image) ? NEW(struct go_file) : NULL;

    if (file)
        go_table_open(&file->table, image);
    return file;
}

static bool find_rule(void *code, uint64_t address, struct rule *rule)
{
    return go_table_rule(&((struct go_file *)code)->table, address, rule);
}

static bool find_names(void *code, uint64_t address, struct names *names)
{
    const struct go_file *file = code;

    if (file->table.function_count)
        names->quality = NAMES_DEBUG;
    return go_table_names(&file->table, address, names);
}

static void *attach(struct capture *capture, struct process *process, struct module *module,
                    uint64_t bias)
{
    const struct go_table *table = &((struct go_file *)module->code)->table;
    struct go_state *state = NEW(struct go_state);

    state->set.go = (struct go_process){process, module, bias};
    state->set.ledger = (struct go_ledger){capture, process};
    state->heap = (struct go_heap){capture, &state->set.go};
    state->mutexes = (struct go_mutexes){capture, &state->set.go};
    if (!go_release_is_known(table->release)) {
        char release[32] = "a Go that gives no version";

        if (table->release)
            snprintf(release, sizeof release, "Go 1.%u", table->release);
        capture_warn_as(capture, WARNING_NO_HEAP, "go release",
                        "%s was built with %s, and Vigil knows 1.%d to 1.%d. Its Go heap is not "
                        "profiled, and the rest only as far as its layout could be checked.",
                        process->name, release, GO_OLDEST, GO_NEWEST);
    }
    return state;
}

static uint64_t cross(void *own, const struct stack_copy *copy, struct unwound *unwound)
{
    return go_cross_stacks(&((struct go_state *)own)->set.go, copy, unwound);
}

static void read_heap(void *own, bool is_urgent)
{
    struct go_state *state = own;

    go_heap_read(&state->heap, is_urgent ? GO_AT_ONCE : GO_FOR_MARKER);
    if (!is_urgent)
        return;
    go_mutexes_read(&state->mutexes, true);
    go_collections_read(&state->collections, state->heap.capture, &state->set.go);
}

/* The monitor's thread is the runtime's first. The runtime then sets its own variables, and the
 * next thread comes before any of the program has run. */
static enum birth see_birth(void *own)
{
    struct go_state *state = own;
    struct go_process *go = &state->set.go;

    go->layout = module_go_layout(go->module);
    if (state->has_seen_monitor || !go->layout->has_heap || !go->layout->has_goroutines) {
        read_heap(state, true);
        return BIRTH_AFTER_START;
    }
    state->has_seen_monitor = go_find_monitor(go);
    return state->has_seen_monitor ? BIRTH_OF_KEEPER : BIRTH_OTHER;
}

static pid_t take_keeper(void *own)
{
    struct go_state *state = own;
    const uint64_t monitor =
        state->has_given_monitor || !state->heap.is_on ? 0 : go_find_monitor(&state->set.go);
    const pid_t tid = monitor ? go_thread_of(&state->set.go, monitor) : 0;

    state->has_given_monitor |= tid || (state->heap.is_on && state->heap.readings > MOST_TRIES);
    return tid;
}

static void flush(void *set, int64_t now)
{
    goroutines_flush(set, now);
}

static void poll(void *own, int64_t now)
{
    struct go_state *state = own;

    /* A reading that was not due when the process last ran is made up for later. */
    if (!process_is_as_it_was(state->set.go.process, state->polled_at) ||
        now - state->polled_at > LONGEST_UNREAD) {
        state->polled_at = now;
        go_heap_read(&state->heap, GO_WHEN_DUE);
        go_mutexes_read(&state->mutexes, false);
        go_collections_read(&state->collections, state->heap.capture, &state->set.go);
    }
    goroutines_poll(&state->set, now);
}

static void detach(void *own, int64_t time)
{
    struct go_state *state = own;

    if (state->set.go.memory > 0)
        read_heap(state, true);
    go_heap_close(&state->heap);
    go_mutexes_close(&state->mutexes);
    goroutines_detach(&state->set, time);
    go_process_free(&state->set.go);
    free(state);
}

const struct runtime go_runtime = {
    .name = "Go",
    .task = "goroutine",
    .has_own_heap = true,
    .collector =
        (const char *const[]){"runtime.gcBgMarkWorker", "runtime.gcDrain", "runtime.gcDrainN",
                              "runtime.gcAssistAlloc", "runtime.gcStart", "runtime.gcMarkDone",
                              "runtime.bgsweep", "runtime.bgscavenge", "runtime.sweepone",
                              "runtime.wbBufFlush", "runtime.(*sweepLocked).sweep", NULL},
    .probe = probe,
    .release = free,
    .rule = find_rule,
    .names = find_names,
    .step = go_step,
    .attach = attach,
    .cross = cross,
    .label = goroutines_label,
    .claim = goroutines_claim,
    .credit = goroutines_credit,
    .poll = poll,
    .flush = flush,
    .detach = detach,
    .read_heap = read_heap,
    .see_birth = see_birth,
    .take_keeper = take_keeper,
};
