/* A job on one screen. Every table has the same columns: least, mean and most over the ranks. */
#include "report/text/job_summary.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "report/text/screen.h"

enum { FUNCTION_ROWS = 8, MPI_ROWS = 4, PHASE_ROWS = 8, WARNING_ROWS = 8 };

struct job_screen {
    struct screen screen;
    const struct job *job;
};

struct row {
    const char *name;
    const struct spread *spread, *cpu; /* `cpu` may be NULL */
    size_t order;
};

typedef ARRAY(struct row) row_list;

static void begin_table(struct job_screen *view, const char *subject)
{
    table_add_headings(
        screen_begin_table(&view->screen, "rsrrsrn"),
        (const char *[]){"least", "rank", "mean", "most", "rank", "most/mean", subject});
}

static void add_row(struct job_screen *view, const struct spread *spread,
                    struct amount (*format)(int64_t), const char *name, const char *suffix)
{
    const struct terminal *terminal = view->screen.terminal;
    const struct job_rank *ranks = view->job->ranks.items;
    const double ratio = spread->sum > 0 ? (double)spread->most * spread->count / spread->sum : 1;
    struct table *table = &view->screen.table;

    table_add(table, "", "%s", format(spread->least).text);
    table_add(table, terminal->dim, "%d", ranks[spread->least_member].number);
    table_add(table, "", "%s", format(spread_mean(spread)).text);
    table_add(table, "", "%s", format(spread->most).text);
    table_add(table, terminal->dim, "%d", ranks[spread->most_member].number);
    table_add(table, ratio >= 1.2 ? terminal->yellow : "", "%.2f", ratio);
    table_add(table, is_admission(name) ? terminal->yellow : "", "%s%s", name, suffix);
}

static size_t count_hosts(const struct job *job)
{
    struct intern_table hosts = {0};

    ARRAY_EACH (rank, job->ranks)
        intern_text(&hosts, rank->host);

    const size_t count = hosts.entries.count;

    intern_free(&hosts);
    return count;
}

static void add_totals(struct job_screen *view)
{
    const struct job *job = view->job;
    const struct run *merged = job->merged;
    const size_t hosts = count_hosts(job);
    struct buffer ranks = {0};

    buffer_add_text(&ranks, format_count((int64_t)job->ranks.count).text);
    if (merged->facts.rank_count > (int64_t)job->ranks.count)
        buffer_printf(&ranks, " of %s", format_count(merged->facts.rank_count).text);
    buffer_add_text(&ranks, strcmp(buffer_text(&ranks), "1") == 0 ? " rank" : " ranks");
    if (*merged->facts.picked_ranks)
        buffer_printf(&ranks, " (--ranks %s)", merged->facts.picked_ranks);
    screen_open(&view->screen, "Job", "%s: %s on %s %s", merged->facts.program, buffer_text(&ranks),
                format_count((int64_t)hosts).text, hosts == 1 ? "host" : "hosts");
    buffer_free(&ranks);
    begin_table(view, "");
    add_row(view, &job->elapsed, format_duration, "elapsed", "");
    if (merged->profiles[RUN_CPU])
        add_row(view, &job->cpu, format_duration, "CPU time", "");
    if (merged->profiles[RUN_GPU])
        add_row(view, &job->gpu, format_duration, "GPU time", "");
    if (run_has_heap(merged))
        add_row(view, &job->heap_peak, format_bytes, "heap at its peak", "");
    if (job->resident.most)
        add_row(view, &job->resident, format_bytes, "resident at its peak", "");
    screen_end_table(&view->screen);
}

static void add_functions(struct job_screen *view)
{
    const enum run_profile kind = job_time_kind(view->job);
    const int64_t negligible = (kind == RUN_CPU ? view->job->cpu : view->job->elapsed).most / 200;
    size_t shown = 0;

    ARRAY_EACH (hotspot, view->job->hotspots) {
        if (hotspot->own.most <= negligible || shown == FUNCTION_ROWS)
            continue;
        if (!shown++) {
            screen_open(&view->screen, kind == RUN_CPU ? "CPU" : "Wall",
                        "own time, the widest gap between most and mean first");
            begin_table(view, "function");
        }
        add_row(view, &hotspot->own, format_duration, hotspot->name, "");
        table_append(&view->screen.table, " (inlined in ", hotspot->host, ")");
        table_append(&view->screen.table, " < ", hotspot->named_caller, "");
    }
    if (shown)
        screen_end_table(&view->screen);
}

ORDER(longest_first, struct row,
      COMPARE(b->spread->most, a->spread->most) ?: COMPARE(a->order, b->order))

ORDER(in_order, struct row, COMPARE(a->order, b->order))

static void keep_longest(row_list *rows, size_t count)
{
    ARRAY_SORT(*rows, longest_first);
    rows->count = MIN(rows->count, count);
}

/* MPI libraries wait by spinning deep inside themselves, so only the total of a call tells. */
static void add_mpi_calls(struct job_screen *view)
{
    const struct job *job = view->job;
    const enum run_profile kind = job->merged->profiles[RUN_WALL] ? RUN_WALL : RUN_CPU;
    row_list rows = {0};

    ARRAY_EACH (function, job->functions)
        if (is_mpi_call(function->name) &&
            function->time[kind].total.most > job->elapsed.most / 200)
            ARRAY_PUSH(rows, (struct row){function->name, &function->time[kind].total});
    if (!rows.count)
        return;
    keep_longest(&rows, MPI_ROWS);
    if (job_unsampled_waits(job))
        ARRAY_PUSH(rows, (struct row){FRAME_UNSAMPLED, job_unsampled_waits(job)});
    screen_open(&view->screen, "MPI",
                "%s time inside calls; the rank with the least is the one that others wait for",
                kind == RUN_WALL ? "wall" : "CPU");
    begin_table(view, "call");
    ARRAY_EACH (row, rows)
        add_row(view, row->spread, format_duration, row->name, "");
    screen_end_table(&view->screen);
    ARRAY_FREE(rows);
}

static void add_phases(struct job_screen *view)
{
    const struct job *job = view->job;
    row_list rows = {0};

    ARRAY_EACH (phase, job->phases)
        ARRAY_PUSH(rows, (struct row){phase->name, &phase->elapsed,
                                      job->merged->profiles[RUN_CPU] ? &phase->cpu : NULL,
                                      (size_t)(phase - job->phases.items)});
    keep_longest(&rows, PHASE_ROWS);
    ARRAY_SORT(rows, in_order);
    screen_open(
        &view->screen, "Phases", "elapsed time%s%s",
        job->merged->profiles[RUN_CPU] ? ", then CPU time" : "",
        job->phases.count > PHASE_ROWS ? "; these are the longest, and summary.json has more" : "");
    begin_table(view, "phase");
    ARRAY_EACH (row, rows) {
        add_row(view, row->spread, format_duration, row->name, "");
        if (row->cpu)
            add_row(view, row->cpu, format_duration, row->name, " (CPU)");
    }
    screen_end_table(&view->screen);
    ARRAY_FREE(rows);
}

static void add_files(struct job_screen *view, const char *folder, const file_names *files)
{
    struct buffer names = {0};

    ARRAY_EACH (file, *files)
        if (!text_ends_with(*file, ".svg"))
            buffer_printf(&names, " %s", *file);
    screen_open(&view->screen, "Files", "%s/:%s and pictures, of all ranks together", folder,
                buffer_text(&names));
    screen_add_command(&view->screen, true, "vigil top", folder);
    screen_offer_page(&view->screen, folder, files);
    buffer_free(&names);
}

void job_summary_text(const struct job *job, const char *folder, const file_names *files,
                      const struct terminal *terminal, struct buffer *out)
{
    struct job_screen view = {{NULL, job->merged, terminal, out}, job};

    add_totals(&view);
    add_functions(&view);
    add_mpi_calls(&view);
    if (job->phases.count)
        add_phases(&view);
    screen_add_warnings(&view.screen, WARNING_ROWS);
    if (files->count)
        add_files(&view, folder, files);
}
