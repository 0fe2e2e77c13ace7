#include "runtime/go/goroutines.h"

#include "base/duty.h"
#include "capture/stacks/stacks.h"

#define LONGEST_ABSENCE (500 * MILLISECOND)
#define LONGEST_SWEEP (3 * MILLISECOND)
#define LARGEST_ALLOWANCE (100 * MILLISECOND) /* of the recorder's CPU time, saved up */

enum {
    MOST_GOROUTINES = 1 << 18,
    LOOKS_PER_TICK = 256, /* With more goroutines than this, long sleepers are seen less often, */
    IDLE_PARTS = 8,       /* but at least once in each such part of the time they have slept. */
    DUTY = 16,            /* Looks take at most one part in this many of a core. */
};

bool goroutines_are_followed(struct goroutines *set)
{
    struct capture *capture = set->ledger.capture;

    if (!capture_wants(capture, PROFILE_WALL) || !go_has_started(&set->go))
        return false;
    if (!set->last_listing && !set->go.layout->has_goroutines)
        capture_warn(capture, "go threads",
                     "Vigil cannot find the goroutines in %s, so its wall time is by thread.",
                     set->go.process->name);
    if (!set->last_listing)
        set->last_listing = set->ledger.since = clock_now();
    return set->go.layout->has_goroutines;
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

static void carry_forward(struct goroutines *set, struct goroutine *goroutine)
{
    const struct go_view view = goroutine->view;

    if (goroutine->last_look < set->still_until &&
        ledger_observe(&set->ledger, goroutine, &view, goroutine->family, set->still_until))
        ledger_place(&set->ledger, goroutine, 0, set->still_until);
}

void goroutine_observe(struct goroutines *set, struct goroutine *goroutine,
                       const struct go_view *view, int64_t now)
{
    struct capture *capture = set->ledger.capture;
    struct go_family *family = view->id == goroutine->view.id && goroutine->family
                                   ? goroutine->family
                                   : goroutines_family_at(set, view->start);

    carry_forward(set, goroutine);
    if (!ledger_observe(&set->ledger, goroutine, view, family, now))
        return;

    goroutine->labels = goroutines_read_labels(set, 0, view->labels);

    const struct unwound *unwound = go_unwind(&set->go, capture, goroutine->address, view);

    ledger_place(&set->ledger, goroutine,
                 unwound ? stacks_add(capture->stacks, set->go.process, unwound, 0) : 0, now);
}

void goroutines_credit(void *state, const struct owner *owner, int64_t amount)
{
    struct goroutines *set = state;

    if (owner->place <= 0 || (size_t)owner->place > set->all.count)
        return;

    struct goroutine *goroutine = &set->all.items[owner->place - 1];

    /* The wait that the process slept through must not pay for what ran after it. */
    carry_forward(set, goroutine);
    if (goroutine->record == owner->record)
        goroutine->balance -= amount;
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
        batch[i]->read_at = now;
        batch[i]->next_look = now + MIN(crowding, (now - batch[i]->idle_since) / IDLE_PARTS);
    }
}

/* Takes up where it last stopped, so that all get their turn when time is short. */
static void sweep(struct goroutines *set, int64_t now, int64_t began)
{
    const int64_t from = MAX(set->due, now - DUTY * LONGEST_SWEEP);
    size_t left = set->all.count;
    int64_t oldest = now;

    while (left && duty_due(from, began, DUTY) < now) {
        struct goroutine *batch[GO_BATCH];
        size_t count = 0;

        for (; left && count < GO_BATCH; left--) {
            set->next = set->next + 1 < set->all.count ? set->next + 1 : 0;
            oldest = MIN(oldest, set->all.items[set->next].read_at);
            if (set->next && set->all.items[set->next].next_look <= now)
                batch[count++] = &set->all.items[set->next];
        }
        look_at(set, batch, count);
    }
    set->all_read_at = left ? 0 : oldest;
}

/* Nothing is read, and the time is given out only so that the recording stays current. */
static void stand_still(struct goroutines *set, int64_t now)
{
    set->last_listing = set->still_until = now;
    if (now - set->carried_until < LONGEST_ABSENCE)
        return;
    set->carried_until = now;
    ARRAY_EACH (goroutine, set->all)
        carry_forward(set, goroutine);
    ledger_tend(&set->ledger, now);
}

void goroutines_poll(struct goroutines *set, int64_t now)
{
    if (!goroutines_are_followed(set))
        return;
    if (process_is_as_it_was(set->go.process, set->all_read_at)) {
        stand_still(set, now);
        return;
    }

    const int64_t began = duty_begin();

    goroutines_list(set, clock_now());
    /* The main goroutine is the first, and never waits its turn. */
    look_at(set, &set->all.items, MIN(set->all.count, 1));
    sweep(set, now, began);
    ledger_tend(&set->ledger, clock_now());
    set->due = duty_due(MAX(set->due, now - DUTY * LARGEST_ALLOWANCE), began, DUTY);
}

void goroutines_flush(struct goroutines *set, int64_t now)
{
    ARRAY_EACH (goroutine, set->all)
        ledger_catch_up(&set->ledger, goroutine, now);
    ledger_write_sums(&set->ledger, now);
}

void goroutines_detach(struct goroutines *set, int64_t time)
{
    ARRAY_EACH (goroutine, set->all)
        ledger_end(&set->ledger, goroutine, time);
    ledger_close(&set->ledger, time);
    ARRAY_FREE(set->all);
    map_free(&set->by_address);
    map_free(&set->families);
    map_free(&set->labelled);
}
