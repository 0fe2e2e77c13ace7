#include "profile/load/memory/lost.h"

#include <fnmatch.h>

enum { MOST_STEPS = 4096 };

struct process_scan {
    struct scan_record scan; /* Its reason is the run's own copy. */
    ARRAY(struct lost_record) blocks;
};

static struct process_scan *scan_of(struct loader *loader, struct lost_loader *lost, size_t process)
{
    return ARRAY_AT(lost->processes, MIN(process, loader->run->processes.count - 1));
}

void lost_replay(struct loader *loader, struct lost_loader *lost, const struct record *record)
{
    struct run *run = loader->run;
    const struct site_record *site =
        record->type == RECORD_LOST ? catalog_find(loader, RECORD_SITE, record->lost.site) : NULL;

    if (record->type == RECORD_SCAN) {
        const struct run_process *process = catalog_process(loader, record->scan.process);
        struct process_scan *own = scan_of(loader, lost, (size_t)(process - run->processes.items));

        /* What an earlier scan found stays lost, whatever becomes of the process. */
        if (record->scan.outcome == SCAN_DONE)
            own->blocks.count = 0;
        own->scan = record->scan;
        own->scan.reason = run_copy_text(run, record->scan.reason);
    } else if (site && is_amount(record->lost.objects) && is_amount(record->lost.bytes)) {
        struct process_scan *own =
            scan_of(loader, lost, catalog_thread(loader, site->thread)->process);

        ARRAY_PUSH(own->blocks, record->lost);
    }
}

/* A C++ function needs no list of parameters. */
static bool is_known_leak(const char *patterns, const char *function)
{
    char *name = xasprintf("%.*s", (int)strcspn(function, "("), function);
    char *copy = xstrdup(patterns), *rest = copy;
    bool is_known = false;

    for (const char *pattern; !is_known && (pattern = strsep(&rest, "\n"));)
        is_known = *pattern && (strcmp(pattern, function) == 0 || fnmatch(pattern, name, 0) == 0 ||
                                fnmatch(pattern, function, 0) == 0);
    free(copy);
    free(name);
    return is_known;
}

static bool is_suppressed(const struct loader *loader, int64_t stack)
{
    const char *patterns = loader->run->facts.known_leaks;
    const struct stack_record *node;
    size_t steps = 0;

    for (; patterns && *patterns && steps++ < MOST_STEPS &&
           (node = catalog_find(loader, RECORD_STACK, stack));
         stack = node->caller) {
        const struct frame_record *frame = catalog_find(loader, RECORD_FRAME, node->frame);

        for (const struct line_record *line = frame ? catalog_find(loader, RECORD_LINE, frame->line)
                                                    : NULL;
             line && steps++ < MOST_STEPS; line = catalog_find(loader, RECORD_LINE, line->outer)) {
            const struct function_record *function =
                catalog_find(loader, RECORD_FUNCTION, line->function);

            if (function && is_known_leak(patterns, function->name))
                return true;
        }
    }
    return false;
}

static struct lost_finding *finding_of(struct loader *loader, struct intern_table *keys,
                                       int64_t stack)
{
    const struct culprit culprit = culprit_of(loader, stack);
    char *key = xasprintf("%s\n%s\n%u", culprit.function, culprit.caller, culprit.line);
    const uint32_t index = intern_text(keys, key);
    struct lost_finding *finding = ARRAY_AT(loader->run->lost.findings, index);

    finding->culprit = culprit;
    free(key);
    return finding;
}

static void add_to(struct lost_finding *sum, const struct lost_record *blocks)
{
    add_amount(&sum->objects, whole_objects(blocks->objects));
    add_amount(&sum->amount.bytes, blocks->bytes);
    sum->amount.variance += (double)blocks->error * (double)blocks->error;
}

static void add_blocks(struct loader *loader, struct builder *builder, struct intern_table *keys,
                       const struct lost_record *blocks)
{
    struct run *run = loader->run;
    const struct site_record *site = catalog_find(loader, RECORD_SITE, blocks->site);

    if (is_suppressed(loader, site->stack)) {
        add_amount(&run->lost.suppressed, blocks->bytes);
        return;
    }
    if (!is_amount(builder->total + blocks->bytes + blocks->objects))
        return;

    const uint32_t sample =
        builder_sample(loader, builder,
                       &(struct sample_key){site->thread, site->stack, site->labels,
                                            site->phase_name, .block_size = -1});
    int64_t *values = builder->profile->samples.items[sample].values;

    builder->total += blocks->bytes + blocks->objects;
    values[SAMPLES_COLUMN] += whole_objects(blocks->objects);
    values[TIME_COLUMN] += blocks->bytes;
    *ARRAY_AT(run->variances[RUN_LOST][TIME_COLUMN], sample) +=
        (double)blocks->error * (double)blocks->error;
    add_to(finding_of(loader, keys, site->stack), blocks);
    add_to(&run->lost.total, blocks);
}

static void add_outcome(struct run *run, const struct run_process *process,
                        const struct scan_record *scan)
{
    const bool is_unseen = !scan->outcome && !process->heap_visible && process->pid > 0;
    const int64_t outcome = is_unseen ? SCAN_FAILED : scan->outcome;
    const char *reason = is_unseen                ? "its calls of malloc are not seen"
                         : outcome == SCAN_MISSED ? "it ended without calling exit, as by a signal"
                                                  : scan->reason;

    if (outcome == SCAN_DONE) {
        run->lost.scanned++;
        add_amount(&run->lost.blocks, is_amount(scan->blocks) ? scan->blocks : 0);
        run->lost.longest_hold = MAX(run->lost.longest_hold, scan->hold);
        run->lost.longest_scan = MAX(run->lost.longest_scan, scan->duration);
        run->lost.largest_copy = MAX(run->lost.largest_copy, scan->copied);
    } else if (outcome) {
        ARRAY_PUSH(run->lost.unscanned, (struct unscanned){process->name, reason});
        run->lost.has_failed |= outcome != SCAN_MISSED;
    }
}

ORDER(largest_first, struct lost_finding, COMPARE(b->amount.bytes, a->amount.bytes))

void lost_end(struct loader *loader, struct lost_loader *lost)
{
    struct run *run = loader->run;
    struct intern_table keys = {0};
    struct builder builder;

    if (run->facts.profiles & PROFILE_LOST) {
        builder_begin(loader, &builder, RUN_LOST, 1);
        for (size_t i = 0; i < run->processes.count; i++) {
            const struct process_scan *own = scan_of(loader, lost, i);

            add_outcome(run, &run->processes.items[i], &own->scan);
            ARRAY_EACH (blocks, own->blocks)
                add_blocks(loader, &builder, &keys, blocks);
        }
        run->profiles[RUN_LOST] = builder_end(&builder);
        ARRAY_SORT(run->lost.findings, largest_first);
    }
    ARRAY_EACH (own, lost->processes)
        ARRAY_FREE(own->blocks);
    ARRAY_FREE(lost->processes);
    intern_free(&keys);
}
