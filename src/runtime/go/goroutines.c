/* Each look adds the time since the last to a goroutine's balance, and threads take from it what
 * they give to that goroutine. What remains was spent parked, and goes to the waits seen. */
#include "runtime/go/goroutines_private.h"

#include "capture/stacks/stacks.h"

#define LONGEST_SPAN (400 * MILLISECOND)
#define LONGEST_ABSENCE (500 * MILLISECOND)
/* A balance waits this long for a sighting of the wait that caused it. */
#define LONGEST_UNEXPLAINED (60 * MILLISECOND)
#define LONGEST_SWEEP (3 * MILLISECOND)
#define LARGEST_ALLOWANCE (100 * MILLISECOND)

enum {
    MOST_GOROUTINES = 1 << 18,
    LOOKS_PER_TICK = 256, /* With more goroutines than this, long sleepers are seen less often, */
    IDLE_PARTS = 8,       /* but at least once in each such part of the time they have slept. */
    DUTY = 16,            /* Looks take at most one part in this many of a core. */
};

/* Returns the module that holds the runtime, or NULL. */
static struct module *notice_go(struct capture *capture, struct process *process, uint64_t *bias)
{
    struct module *module = address_space_go(process->space, bias);

    if (module && !process->record.is_go) {
        process->record.is_go = true;
        process_redefine(capture, process);
        if (capture_wants(capture, PROFILE_HEAP))
            capture_warn(capture, "go heap",
                         "%s is a Go program. Go does not use malloc, so what Go code allocates "
                         "shows only in resident memory. runtime/pprof can say where.",
                         process->name);
    }
    return module;
}

/* The runtime starts a second thread before any of the program runs. The child of a fork has only
 * one, and the goroutines in its memory are its parent's. */
static bool has_started(const struct process *process)
{
    return process->threads.count > 1 ||
           proc_status_field(process->pid, process->pid, "Threads") > 1;
}

struct goroutines *goroutines_of(struct capture *capture, struct process *process)
{
    struct goroutines *set = process->goroutines;
    struct module *module;
    uint64_t bias;

    if (set)
        return set->go.layout ? set : NULL;
    if (!(module = notice_go(capture, process, &bias)) || !capture_wants(capture, PROFILE_WALL) ||
        !has_started(process))
        return NULL;

    const int64_t now = clock_now();

    set = process->goroutines = NEW(struct goroutines);
    set->go = (struct go_process){process, module, bias, module_go_layout(module)};
    set->ledger = (struct go_ledger){capture, process, .since = now};
    set->last_visit = set->last_listing = now;
    set->allowance = LARGEST_ALLOWANCE;
    if (!set->go.layout)
        capture_warn(
            capture, "go threads",
            "%s has no DWARF for its Go runtime, so its wall time is by thread, not by "
            "goroutine. Build it with `go build` 1.18 or later, without -ldflags=-s or -w.",
            process->name);
    return set->go.layout ? set : NULL;
}

struct go_family *goroutines_family_at(struct goroutines *set, uint64_t address)
{
    struct go_family *family = map_get_pointer(&set->families, address);
    const char *name = family ? NULL : module_go_function(set->go.module, address - set->go.bias);

    if (name) {
        family = ledger_family(&set->ledger, name);
        map_put_pointer(&set->families, address, family);
    }
    return family;
}

int64_t goroutine_record(struct goroutines *set, struct goroutine *goroutine)
{
    if (!goroutine->record)
        goroutine->record = ledger_admit(&set->ledger, goroutine->family, goroutine->view.id);
    return goroutine->record;
}

static void write_span(struct goroutines *set, struct goroutine *goroutine)
{
    if (goroutine->span.length)
        capture_add(set->ledger.capture,
                    (struct record){RECORD_WALL, goroutine->span.end,
                                    .wall = {goroutine->record, goroutine->span.stack,
                                             .duration = goroutine->span.length,
                                             .state = goroutine->span.state}});
    goroutine->span.length = 0;
}

/* To the wait in its view. */
static void give(struct goroutines *set, struct goroutine *goroutine, int64_t stack, int64_t amount,
                 int64_t end)
{
    const enum thread_state state = goroutine->view.state;

    if (amount <= 0 || !stack)
        return;
    goroutine->balance -= amount;

    const int64_t record = goroutine_record(set, goroutine);

    if (record == goroutine->family->shared_record) {
        ledger_add(&set->ledger, &(struct wait){stack, .state = state, .owner = {record}}, amount);
        return;
    }
    /* A span that is joined to an earlier one moves it, and must not move it far. */
    if (stack != goroutine->span.stack || state != goroutine->span.state ||
        goroutine->span.length >= LONGEST_SPAN || end - amount > goroutine->span.end + MILLISECOND)
        write_span(set, goroutine);
    goroutine->span.stack = stack;
    goroutine->span.state = state;
    goroutine->span.length += amount;
    goroutine->span.end = end;
}

/* Finalizers and cleanups are the program's code, though the runtime's goroutines call them. */
static bool is_idling(const struct goroutine *goroutine)
{
    const char *name = goroutine->family->name;
    const bool serves_program = strcmp(name, "runtime.runfinq") == 0 ||
                                strcmp(name, "runtime.runFinalizers") == 0 ||
                                strcmp(name, "runtime.runCleanups") == 0;

    return goroutine->family->is_runtime &&
           (!serves_program || goroutine->view.state == STATE_OTHER);
}

static void give_to_new_wait(struct goroutines *set, struct goroutine *goroutine, int64_t now)
{
    struct capture *capture = set->ledger.capture;

    if (is_idling(goroutine)) {
        goroutine->balance = 0;
        return;
    }

    const struct unwound *unwound =
        go_unwind(&set->go, capture, goroutine->address, &goroutine->view);

    if (unwound) {
        goroutine->stack = stacks_add(capture->stacks, set->go.process, unwound, 0);
        give(set, goroutine, goroutine->stack, goroutine->balance, now);
    } else if (goroutine->balance > LONGEST_UNEXPLAINED) {
        give(set, goroutine, stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED),
             goroutine->balance - LONGEST_UNEXPLAINED, now - LONGEST_UNEXPLAINED);
    }
}

void goroutine_observe(struct goroutines *set, struct goroutine *goroutine,
                       const struct go_view *view, int64_t now)
{
    const int64_t elapsed = MAX(now - goroutine->last_look, 0), half = elapsed / 2;
    const bool is_first_look = !goroutine->idle_since;
    const bool is_unchanged = memcmp(view, &goroutine->view, sizeof *view) == 0;

    goroutine->last_look += elapsed;
    goroutine->balance = MAX(goroutine->balance, -LONGEST_UNEXPLAINED) + elapsed;
    if (is_unchanged && goroutine->stack) {
        give(set, goroutine, goroutine->stack, goroutine->balance, now);
        return;
    }
    give(set, goroutine, goroutine->stack, MIN(half, goroutine->balance), now - half);
    if (view->id != goroutine->view.id || !goroutine->family) {
        write_span(set, goroutine);
        goroutine->family = goroutines_family_at(set, view->start);
        goroutine->record = 0;
        goroutine->balance = is_first_look ? elapsed : half;
    }
    if (!is_unchanged || is_first_look)
        goroutine->idle_since = now;
    goroutine->view = *view;
    goroutine->stack = 0;
    if (view->place == GO_PARKED && goroutine->family) {
        give_to_new_wait(set, goroutine, now);
    } else {
        goroutine->balance = MIN(goroutine->balance, LONGEST_UNEXPLAINED);
        write_span(set, goroutine);
    }
}

void goroutines_credit(struct process *process, struct owner owner, int64_t amount)
{
    struct goroutines *set = process->goroutines;

    if (set && owner.place > 0 && (size_t)owner.place <= set->all.count &&
        set->all.items[owner.place - 1].record == owner.record)
        set->all.items[owner.place - 1].balance -= amount;
}

void goroutines_list(struct goroutines *set, int64_t now)
{
    const int64_t born = set->all.count ? (set->last_listing + now) / 2 : set->last_listing;
    uint64_t addresses[GO_BATCH];

    for (size_t count = GO_BATCH; count == GO_BATCH && set->all.count < MOST_GOROUTINES;) {
        count = go_list(&set->go, set->all.count, addresses);
        for (size_t i = 0; i < count; i++) {
            ARRAY_PUSH(set->all, (struct goroutine){.last_look = born, .address = addresses[i]});
            map_put(&set->by_address, addresses[i], set->all.count);
        }
    }
    set->last_listing = now;
    if (set->all.count >= MOST_GOROUTINES)
        capture_warn(set->ledger.capture, "goroutine count",
                     "%s had over %d goroutines at once; the waits of the rest were left out.",
                     set->go.process->name, MOST_GOROUTINES);
}

static void look_at(struct goroutines *set, struct goroutine *const *batch, size_t count)
{
    const int64_t now = clock_now();
    const int64_t crowding =
        MIN(set->ledger.capture->wall_period * (int64_t)(set->all.count / LOOKS_PER_TICK),
            LONGEST_ABSENCE);
    uint64_t addresses[GO_BATCH];
    struct go_view views[GO_BATCH];

    for (size_t i = 0; i < count; i++)
        addresses[i] = batch[i]->address;
    if (!count || !go_look(&set->go, addresses, count, views))
        return;
    for (size_t i = 0; i < count; i++) {
        goroutine_observe(set, batch[i], &views[i], now);
        batch[i]->next_look = now + MIN(crowding, (now - batch[i]->idle_since) / IDLE_PARTS);
    }
}

/* Takes up where it last stopped, so that all get their turn when time is short. */
static void sweep(struct goroutines *set, int64_t now, int64_t cpu_deadline)
{
    for (size_t left = set->all.count;
         left && clock_read(CLOCK_THREAD_CPUTIME_ID) < cpu_deadline;) {
        struct goroutine *batch[GO_BATCH];
        size_t count = 0;

        for (; left && count < GO_BATCH; left--) {
            set->next = set->next + 1 < set->all.count ? set->next + 1 : 0;
            if (set->next && set->all.items[set->next].next_look <= now)
                batch[count++] = &set->all.items[set->next];
        }
        look_at(set, batch, count);
    }
}

static void visit(struct goroutines *set, int64_t now)
{
    const int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

    set->allowance = MIN(set->allowance + (now - set->last_visit) / DUTY, LARGEST_ALLOWANCE);
    set->last_visit = now;
    goroutines_list(set, clock_now());
    /* The main goroutine is the first, and never waits its turn. */
    look_at(set, &set->all.items, MIN(set->all.count, 1));
    sweep(set, now, began + MIN(set->allowance, LONGEST_SWEEP));
    ledger_tend(&set->ledger, clock_now());
    set->allowance -= clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
}

void goroutines_visit(struct capture *capture, int64_t now)
{
    ARRAY_EACH (process, capture->tree->processes) {
        struct goroutines *set = goroutines_of(capture, *process);

        if (set)
            visit(set, now);
    }
}

void goroutines_end(struct capture *capture, struct process *process, int64_t time)
{
    struct goroutines *set = process->goroutines;

    if (!set) {
        notice_go(capture, process, &(uint64_t){0});
        return;
    }
    ARRAY_EACH (goroutine, set->all) {
        give(set, goroutine, goroutine->stack, goroutine->balance + time - goroutine->last_look,
             time);
        write_span(set, goroutine);
    }
    ledger_close(&set->ledger, time);
    go_process_free(&set->go);
    ARRAY_FREE(set->all);
    map_free(&set->by_address);
    map_free(&set->families);
    free(set);
    process->goroutines = NULL;
}
