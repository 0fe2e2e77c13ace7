/* Each look adds the time since the last to a goroutine's balance, and threads take from it what
 * they give to that goroutine. What remains was spent parked, and goes to the waits seen. */
#include "runtime/go/ledger.h"

#include "base/text/escape.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/markers.h"

#define SUMMING_INTERVAL (100 * MILLISECOND)
#define SUM_GRAIN (20 * MILLISECOND)
#define LONGEST_SPAN (400 * MILLISECOND)
/* A balance waits this long for a sighting of the wait that caused it. */
#define LONGEST_UNEXPLAINED (60 * MILLISECOND)

enum { MOST_NAMED_IN_FAMILY = 256, MOST_NAMED = 4096 };

static bool belongs_to_runtime(const char *function)
{
    static const char *const packages[] = {"runtime.", "runtime/", "os/signal.loop", "unique."};
    bool found = false;

    for (size_t i = 0; i < COUNT(packages); i++)
        found |= text_starts_with(function, packages[i]);
    return found;
}

struct go_family *ledger_family(struct go_ledger *ledger, const char *function)
{
    if (strcmp(function, "runtime.main") == 0)
        function = "main";
    /* The goroutine that serves a thread of C's starts at the first, and calls the second. */
    else if (strcmp(function, "runtime.goexit") == 0 || !strcmp(function, "runtime.cgocallback"))
        function = "called from C";

    const uint32_t index = intern_text(&ledger->names, function);

    if (index == ledger->families.count) {
        struct go_family *family = NEW(struct go_family);

        family->name = interned_bytes(&ledger->names, index);
        family->is_runtime = belongs_to_runtime(function);
        ARRAY_PUSH(ledger->families, family);
    }
    return ledger->families.items[index];
}

static int64_t define(struct go_ledger *ledger, int64_t id, const struct go_family *family,
                      int64_t goroutine)
{
    struct process *process = ledger->process;
    const int64_t defined = writer_define(
        ledger->capture->writer,
        &(struct record){RECORD_THREAD, .thread = {id, process->record.id, .task = goroutine,
                                                   .name = family->name}});

    if (!id)
        ARRAY_PUSH(process->thread_ids, defined);
    process->has_records = true;
    return defined;
}

int64_t ledger_shared_record(struct go_ledger *ledger, struct go_family *family)
{
    if (!family->shared_record)
        family->shared_record = define(ledger, 0, family, -1);
    return family->shared_record;
}

static int64_t admit(struct go_ledger *ledger, struct go_family *family, uint64_t id)
{
    if (family->named == MOST_NAMED_IN_FAMILY || ledger->named == MOST_NAMED || (int64_t)id <= 0) {
        family->sharing++;
        return ledger_shared_record(ledger, family);
    }
    family->named++;
    ledger->named++;
    return define(ledger, 0, family, (int64_t)id);
}

static int64_t past_boundary(const struct go_ledger *ledger, int64_t time)
{
    return (time - ledger->capture->origin) % SUMMING_INTERVAL;
}

/* Long sleepers are seldom looked at, so their time is summed by the stretch that it comes from. */
static void add_to_sum(struct go_ledger *ledger, const struct wait *wait, int64_t amount,
                       int64_t end)
{
    const int64_t even_ends =
        !past_boundary(ledger, end - amount) + 2 * !past_boundary(ledger, end);
    const bool is_long = amount >= SUM_GRAIN || even_ends;
    const struct {
        struct wait wait;
        int64_t length, end, even_ends;
    } key = {*wait, amount / SUM_GRAIN, is_long ? end / SUM_GRAIN : 0, even_ends};
    const uint32_t index = intern(&ledger->waits, &key, sizeof key);
    struct go_sum *sum = ARRAY_AT(ledger->sums, index);

    sum->total += amount;
    if (is_long) {
        sum->length = amount;
        sum->end = end;
    }
}

int64_t ledger_record(struct go_ledger *ledger, struct goroutine *goroutine)
{
    if (!goroutine->record)
        goroutine->record = admit(ledger, goroutine->family, goroutine->view.id);
    return goroutine->record;
}

static void write_span(struct go_ledger *ledger, struct goroutine *goroutine)
{
    if (goroutine->span.length)
        capture_add(
            ledger->capture,
            (struct record){RECORD_WALL, goroutine->span.end,
                            .wall = {goroutine->record, goroutine->span.stack,
                                     goroutine->span.labels, .duration = goroutine->span.length,
                                     .state = goroutine->span.state}});
    goroutine->span.length = 0;
}

/* To the wait in its view. */
static void give(struct go_ledger *ledger, struct goroutine *goroutine, int64_t stack,
                 int64_t amount, int64_t end)
{
    const enum thread_state state = goroutine->view.state;

    if (amount <= 0 || !stack)
        return;
    goroutine->balance -= amount;

    const int64_t record = ledger_record(ledger, goroutine);

    if (record == goroutine->family->shared_record) {
        add_to_sum(ledger,
                   &(struct wait){stack, goroutine->labels, .state = state, .owner = {record}},
                   amount, end);
        return;
    }
    /* A span that is joined to an earlier one moves it, and must not move it far. */
    if (stack != goroutine->span.stack || goroutine->labels != goroutine->span.labels ||
        state != goroutine->span.state || goroutine->span.length >= LONGEST_SPAN ||
        end - amount > goroutine->span.end + MILLISECOND)
        write_span(ledger, goroutine);
    goroutine->span.stack = stack;
    goroutine->span.labels = goroutine->labels;
    goroutine->span.state = state;
    goroutine->span.length += amount;
    goroutine->span.end = end;
}

/* Stretches that are summed must coincide, or they overlap those before them and leave gaps. */
static void give_whole_intervals(struct go_ledger *ledger, struct goroutine *goroutine, int64_t now)
{
    const bool is_summed =
        goroutine->record && goroutine->record == goroutine->family->shared_record;

    goroutine->withheld = is_summed ? MIN(past_boundary(ledger, now), goroutine->balance) : 0;
    goroutine->withheld = MAX(goroutine->withheld, 0);
    give(ledger, goroutine, goroutine->stack, goroutine->balance - goroutine->withheld,
         now - goroutine->withheld);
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

bool ledger_observe(struct go_ledger *ledger, struct goroutine *goroutine,
                    const struct go_view *view, struct go_family *family, int64_t now)
{
    const int64_t elapsed = MAX(now - goroutine->last_look, 0), half = elapsed / 2;
    const bool is_first_look = !goroutine->idle_since;
    const bool is_unchanged = memcmp(view, &goroutine->view, sizeof *view) == 0;

    goroutine->last_look += elapsed;
    goroutine->balance = MAX(goroutine->balance, -LONGEST_UNEXPLAINED) + elapsed;
    if (is_unchanged && goroutine->stack) {
        give_whole_intervals(ledger, goroutine, now);
        return false;
    }

    /* What it ran between two waits shortens both. */
    const int64_t its_part =
        view->place == GO_PARKED ? MIN(half, (goroutine->balance - goroutine->withheld) / 2) : half;

    give(ledger, goroutine, goroutine->stack,
         MIN(goroutine->withheld + MAX(its_part, 0), goroutine->balance), now - half);
    goroutine->withheld = 0;
    if (view->id != goroutine->view.id || !goroutine->family) {
        write_span(ledger, goroutine);
        goroutine->family = family;
        goroutine->record = 0;
        goroutine->balance = is_first_look ? elapsed : half;
    }
    if (!is_unchanged || is_first_look)
        goroutine->idle_since = now;
    goroutine->view = *view;
    goroutine->stack = 0;
    if (view->place != GO_PARKED || !goroutine->family) {
        goroutine->balance = MIN(goroutine->balance, LONGEST_UNEXPLAINED);
        write_span(ledger, goroutine);
        return false;
    }
    if (!is_idling(goroutine))
        return true;
    goroutine->balance = 0;
    return false;
}

void ledger_place(struct go_ledger *ledger, struct goroutine *goroutine, int64_t stack, int64_t now)
{
    goroutine->stack = stack;
    if (stack)
        give(ledger, goroutine, stack, goroutine->balance, now);
    else if (goroutine->balance > LONGEST_UNEXPLAINED)
        give(ledger, goroutine, stacks_add_name(ledger->capture->stacks, 0, FRAME_UNSAMPLED),
             goroutine->balance - LONGEST_UNEXPLAINED, now - LONGEST_UNEXPLAINED);
}

void ledger_end(struct go_ledger *ledger, struct goroutine *goroutine, int64_t time)
{
    give(ledger, goroutine, goroutine->stack, goroutine->balance + time - goroutine->last_look,
         time);
    write_span(ledger, goroutine);
}

void ledger_catch_up(struct go_ledger *ledger, struct goroutine *goroutine, int64_t now)
{
    if (goroutine->stack) {
        now = MAX(now, goroutine->last_look);
        goroutine->balance += now - goroutine->last_look;
        goroutine->last_look = now;
        goroutine->withheld = 0;
        give(ledger, goroutine, goroutine->stack, goroutine->balance, now);
    }
    write_span(ledger, goroutine);
}

void ledger_write_sums(struct go_ledger *ledger, int64_t now)
{
    for (uint32_t i = 0; i < ledger->sums.count; i++) {
        const struct wait *wait = interned_bytes(&ledger->waits, i);
        const struct go_sum *sum = &ledger->sums.items[i];

        capture_add(ledger->capture,
                    (struct record){
                        RECORD_WALL, sum->end ? sum->end : now,
                        .wall = {wait->owner.record, wait->stack, wait->labels,
                                 .duration = sum->end ? sum->length : MAX(now - ledger->since, 1),
                                 .state = wait->state, .total = sum->total}});
    }
    ARRAY_EACH (each, ledger->families) {
        struct go_family *family = *each;

        if (family->sharing != family->sharing_written)
            define(ledger, family->shared_record, family, -1 - family->sharing);
        family->sharing_written = family->sharing;
    }
    intern_free(&ledger->waits);
    ledger->sums.count = 0;
    ledger->since = now;
}

void ledger_tend(struct go_ledger *ledger, int64_t now)
{
    const int64_t phase = markers_phase_key(ledger->capture->markers);

    if (now - ledger->since >= SUMMING_INTERVAL || phase != ledger->phase)
        ledger_write_sums(ledger, now);
    ledger->phase = phase;
}

void ledger_close(struct go_ledger *ledger, int64_t now)
{
    ledger_write_sums(ledger, now);
    ARRAY_EACH (family, ledger->families)
        free(*family);
    ARRAY_FREE(ledger->families);
    ARRAY_FREE(ledger->sums);
    intern_free(&ledger->names);
}
