/* The summary's heap and resident-memory sections. */
#include "report/text/screen.h"

#include "analysis/collector.h"
#include "base/text/units.h"

#include <math.h>
#include <stdio.h>

enum { PEAK_ROWS = 3, LOST_ROWS = 5, OTHER_ROWS = 2, HOLDERS_NAMED = 3, SMALLEST_PART = 20 };

/* With a 95% interval, unless that is too narrow to matter. */
static struct amount format_estimate(struct estimate estimate)
{
    const double percent =
        estimate.bytes ? 196 * sqrt(estimate.variance) / (double)estimate.bytes : 0;
    struct amount amount = format_bytes(estimate.bytes);
    const size_t length = strlen(amount.text);

    if (percent >= 0.5)
        snprintf(amount.text + length, sizeof amount.text - length, " \u00b1%.0f%%",
                 MIN(percent, 100));
    return amount;
}

/* One or two samples of small blocks say nothing about their site. */
static bool is_telling(struct estimate estimate, int64_t smallest)
{
    return estimate.bytes >= smallest && 2 * sqrt(estimate.variance) < (double)estimate.bytes;
}

static void add_row(struct table *table, const char *style, const char *kind, const char *amount,
                    const struct culprit *culprit)
{
    table_add(table, style, "%s", kind);
    table_add(table, "", "%s", amount);
    screen_add_chain(table, (const char *[]){culprit->function, culprit->caller}, 2);
    screen_add_place(table, culprit->file, culprit->line);
}

static const struct heap_finding *largest_survivor(const struct run *run)
{
    const struct heap_finding *largest = NULL;

    ARRAY_EACH (finding, run->heap.findings)
        if (finding->survived.bytes > (largest ? largest->survived.bytes : 0))
            largest = finding;
    return largest;
}

static void add_findings(struct screen *screen)
{
    const struct findings *findings = screen->findings;
    const struct run *run = screen->run;
    const int64_t smallest = run->heap.peak.bytes / SMALLEST_PART;
    struct table *table = screen_begin_table(screen, "lrnp");
    const char *dim = screen->terminal->dim;
    const struct heap_finding *survivor = largest_survivor(run);

    for (size_t i = 0; i < MIN(PEAK_ROWS, findings->at_peak.count); i++)
        if (is_telling(findings->at_peak.items[i]->at_peak, i ? smallest : 0))
            add_row(table, dim, "at the peak",
                    format_estimate(findings->at_peak.items[i]->at_peak).text,
                    &findings->at_peak.items[i]->culprit);
    /* What was live in several processes at different times has no meaningful sum. */
    if (findings->holders.count == 1 && survivor && is_telling(survivor->survived, smallest))
        add_row(table, dim, "survived", format_estimate(survivor->survived).text,
                &survivor->culprit);
    else if (findings->holders.count == 1 && findings->at_end.count &&
             is_telling(findings->at_end.items[0]->at_end, smallest) &&
             (!findings->at_peak.count || findings->at_end.items[0] != findings->at_peak.items[0]))
        add_row(table, dim, "at the end", format_estimate(findings->at_end.items[0]->at_end).text,
                &findings->at_end.items[0]->culprit);
    for (size_t i = 0; i < MIN(PEAK_ROWS, findings->growing.count); i++)
        add_row(table, screen->terminal->yellow, "growing",
                format_estimate(findings->growing.items[i]->growth).text,
                &findings->growing.items[i]->culprit);
    for (size_t i = 0; i < MIN(OTHER_ROWS, findings->churners.count); i++) {
        const struct heap_finding *churner = findings->churners.items[i];
        char *amount = xasprintf("%s blocks", format_count(churner->brief_objects).text);

        if (churner->brief_objects >= run->heap.objects / SMALLEST_PART)
            add_row(table, dim, "short-lived", amount, &churner->culprit);
        free(amount);
    }
    screen_end_table(screen);
    if (findings->growing.count && !run->profiles[RUN_LOST])
        screen_say(screen, dim, "", "`vigil run --leaks` tells what is lost from what is kept.");
}

static void add_lost_total(struct screen *screen)
{
    const struct run *run = screen->run;
    const struct lost_finding *total = &run->lost.total;
    struct buffer text = {0};

    if (total->objects)
        buffer_printf(&text, "%s in %s%s", format_estimate(total->amount).text,
                      total->amount.variance > 0 ? "about " : "",
                      format_count(total->objects).text);
    else
        buffer_add_text(&text, run->facts.heap_rate == 1 ? "none" : "no sampled one");
    buffer_printf(&text, " of %s blocks", format_count(run->lost.blocks).text);
    if (run->lost.scanned > 1)
        buffer_printf(&text, " in %s processes", format_count(run->lost.scanned).text);
    if (run->lost.suppressed)
        buffer_printf(&text, "; %s more is suppressed", format_bytes(run->lost.suppressed).text);
    if (run->facts.heap_rate != 1)
        buffer_add_text(&text, "; --heap-rate 1 finds the smallest leaks too");
    screen_open(screen, "Lost", "%s", buffer_text(&text));
    buffer_free(&text);
}

static void add_lost(struct screen *screen)
{
    const struct run *run = screen->run;
    const struct unscanned *unscanned = run->lost.unscanned.items;

    if (run->lost.scanned || run->lost.total.objects)
        add_lost_total(screen);
    else
        screen_open(screen, "Lost", "%s",
                    run->lost.unscanned.count ? "unknown"
                    : run_is_partial(run)     ? "unknown, because no scan falls in this range"
                    : run->is_finished        ? "nothing, since nothing was allocated"
                                              : "unknown, because no scan was made");

    struct table *table = screen_begin_table(screen, "lrnp");

    for (size_t i = 0; i < MIN(LOST_ROWS, run->lost.findings.count); i++)
        add_row(table, screen->terminal->yellow, "lost",
                format_estimate(run->lost.findings.items[i].amount).text,
                &run->lost.findings.items[i].culprit);
    screen_end_table(screen);
    for (size_t i = 0; i < MIN(OTHER_ROWS, run->lost.unscanned.count); i++)
        screen_continue(screen, "%s was not scanned: %s.", unscanned[i].process,
                        unscanned[i].reason);
    if (run->lost.unscanned.count > OTHER_ROWS)
        screen_continue(screen, "Nor were %zu more; summary.json lists them.",
                        run->lost.unscanned.count - OTHER_ROWS);
}

static void add_totals(struct screen *screen)
{
    const struct findings *findings = screen->findings;
    const struct run *run = screen->run;
    struct buffer live = {0};

    for (size_t i = 0; i < MIN(HOLDERS_NAMED, findings->holders.count); i++) {
        const struct run_process *holder = findings->holders.items[i];

        buffer_printf(&live, "%s%s", i ? ", " : "", format_estimate(holder->heap_at_end).text);
        if (findings->holders.count > 1)
            buffer_printf(&live, " in %s", holder->name);
    }
    if (findings->holders.count > HOLDERS_NAMED)
        buffer_printf(&live, ", less in %zu more", findings->holders.count - HOLDERS_NAMED);
    screen_open(screen, "Heap", "peak %s at %s; %s allocated in %s%s %s; live at the end: %s",
                format_estimate(run->heap.peak).text, format_duration(run->heap.peak_time).text,
                format_estimate(run->heap.allocated).text,
                run->heap.allocated.variance > 0 ? "about " : "",
                format_count(run->heap.objects).text, run->heap.objects == 1 ? "block" : "blocks",
                live.size ? buffer_text(&live) : "nothing");
    buffer_free(&live);
}

static void add_garbage(struct screen *screen)
{
    const int64_t *peak = screen->run->heap.at_peak, *end = screen->run->heap.at_end;
    const bool has_end = screen->findings->holders.count == 1;

    if (peak[FATE_SURVIVED] || end[FATE_SURVIVED])
        screen_open(screen, "",
                    "%s of the peak%s%s%s had survived a collection. What came after the last one "
                    "includes garbage.",
                    format_bytes(peak[FATE_SURVIVED]).text, has_end ? " and " : "",
                    has_end ? format_bytes(end[FATE_SURVIVED]).text : "",
                    has_end ? " at the end" : "");
    else if (peak[FATE_PENDING] || end[FATE_PENDING])
        screen_open(screen, "",
                    "No sampled block has survived a collection, so any of them may be garbage.");
}

void screen_add_collections(struct screen *screen)
{
    const struct run *run = screen->run;
    const int64_t cpu = collector_cpu(run, NULL);
    struct buffer cost = {0};

    if (!run->collections.count)
        return;
    if (cpu)
        buffer_printf(
            &cost, "; collecting took %s, %.1f%% of the CPU time", format_duration(cpu).text,
            100.0 * (double)cpu / (double)profile_total(run->profiles[RUN_CPU], TIME_COLUMN));
    screen_open(screen, "GC", "%s %s paused the program for %s, %s at most%s",
                format_count(run->collections.count).text,
                run->collections.count == 1 ? "collection" : "collections",
                format_duration(run->collections.pauses).text,
                format_duration(run->collections.longest_pause).text, buffer_text(&cost));
    buffer_free(&cost);
}

static void add_resident(struct screen *screen, const struct run_process *process)
{
    const struct resident_parts parts = resident_parts_of(process);
    const int64_t highest = MAX(process->resident.highest, screen->run->end.peak_resident);
    struct buffer text = {0};

    if (screen->run->processes.count > 1)
        buffer_printf(&text, " in %s", process->name);
    buffer_add_text(&text, ":");
    if (process->heap_visible)
        buffer_printf(&text, process->own_heap ? " C heap %s," : " heap %s,",
                      format_bytes(parts.heap).text);
    if (process->own_heap && parts.mapped)
        buffer_printf(&text, " %s's heap and", process->own_heap);
    if (parts.mapped)
        buffer_printf(&text, " own mappings %s,", format_bytes(parts.mapped).text);
    buffer_printf(&text, " files %s, ", format_bytes(parts.files).text);
    if (process->own_heap && !parts.mapped)
        buffer_printf(&text, "%s's heap and ", process->own_heap);
    else if (!process->heap_visible)
        buffer_add_text(&text, "heap and ");
    buffer_printf(&text, "the rest %s", format_bytes(parts.rest).text);
    if (process->heap_visible && !process->own_heap && parts.rest > parts.total / 3 &&
        parts.rest > 16 << 20)
        buffer_printf(
            &text,
            " (%sstacks, globals, the allocator's free space, allocations that bypass malloc)",
            screen->run->facts.mode == STARTED_BY_RUN ? "" : "blocks from before the recording, ");
    else if (process->heap_visible && MIN(process->resident.shared, parts.rest) > parts.total / 10)
        buffer_printf(&text, " (%s of it shared, as Vigil's own buffer is)",
                      format_bytes(MIN(process->resident.shared, parts.rest)).text);
    if (parts.untouched_heap > process->resident.heap / 4)
        buffer_printf(&text, "; %s more heap was never touched",
                      format_bytes(parts.untouched_heap).text);
    if (highest > parts.total + parts.total / 5 + (3 << 20))
        buffer_printf(&text, "; it reached %s between readings", format_bytes(highest).text);
    screen_open(screen, "Memory", "%s resident%s", format_bytes(parts.total).text,
                buffer_text(&text));
    buffer_free(&text);

    struct table *table = screen_begin_table(screen, "lrnp");

    for (size_t i = 0; i < MIN(OTHER_ROWS, process->mappings.count); i++) {
        const struct run_mapping *mapping = &process->mappings.items[i];

        if (mapping->resident >= parts.total / SMALLEST_PART)
            add_row(table, screen->terminal->dim, "own mapping",
                    format_bytes(mapping->resident).text, &mapping->culprit);
    }
    screen_end_table(screen);
}

void screen_add_heap(struct screen *screen)
{
    const struct run *run = screen->run;
    bool has_own_heap = false;

    ARRAY_EACH (process, run->processes)
        has_own_heap |= process->own_heap_visible;
    if (run->heap.absence) {
        screen_open(screen, "Heap", "not recorded, because %s", run->heap.absence);
    } else if (!run->heap.samples && !has_own_heap) {
        screen_open(screen, "Heap", "no call of malloc was sampled");
    } else {
        add_totals(screen);
        add_garbage(screen);
        if (run->heap.hidden)
            screen_continue(
                screen, "This is malloc's alone. The objects of %s show only as resident memory.",
                run->heap.hidden);
        add_findings(screen);
    }
    if (run->profiles[RUN_LOST])
        add_lost(screen);
    if (screen->findings->largest)
        add_resident(screen, screen->findings->largest);
}
