#include "runtime/go/ledger.h"

#include "base/text/escape.h"
#include "capture/tasks/markers.h"

#define SUMMING_INTERVAL (100 * MILLISECOND)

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
        &(struct record){RECORD_THREAD, .thread = {id, process->record.id, .goroutine = goroutine,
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

int64_t ledger_admit(struct go_ledger *ledger, struct go_family *family, uint64_t id)
{
    if (family->named == MOST_NAMED_IN_FAMILY || ledger->named == MOST_NAMED || (int64_t)id <= 0) {
        family->sharing++;
        return ledger_shared_record(ledger, family);
    }
    family->named++;
    ledger->named++;
    return define(ledger, 0, family, (int64_t)id);
}

void ledger_add(struct go_ledger *ledger, const struct wait *wait, int64_t amount)
{
    const uint32_t index = intern(&ledger->waits, wait, sizeof *wait);

    *ARRAY_AT(ledger->totals, index) += amount;
}

static void write_sums(struct go_ledger *ledger, int64_t now)
{
    for (uint32_t i = 0; i < ledger->totals.count; i++) {
        const struct wait *wait = interned_bytes(&ledger->waits, i);

        capture_add(
            ledger->capture,
            (struct record){RECORD_WALL, now,
                            .wall = {wait->owner.record, wait->stack,
                                     .duration = MAX(now - ledger->since, 1), .state = wait->state,
                                     .total = ledger->totals.items[i]}});
    }
    ARRAY_EACH (each, ledger->families) {
        struct go_family *family = *each;

        if (family->sharing != family->sharing_written)
            define(ledger, family->shared_record, family, -1 - family->sharing);
        family->sharing_written = family->sharing;
    }
    intern_free(&ledger->waits);
    ledger->totals.count = 0;
    ledger->since = now;
}

void ledger_tend(struct go_ledger *ledger, int64_t now)
{
    const int64_t phase = markers_phase_key(ledger->capture->markers);

    if (now - ledger->since >= SUMMING_INTERVAL || phase != ledger->phase)
        write_sums(ledger, now);
    ledger->phase = phase;
}

void ledger_close(struct go_ledger *ledger, int64_t now)
{
    write_sums(ledger, now);
    ARRAY_EACH (family, ledger->families)
        free(*family);
    ARRAY_FREE(ledger->families);
    ARRAY_FREE(ledger->totals);
    intern_free(&ledger->names);
}
