/* The summary's frame, and its CPU and phase sections. */
#include "report/text/summary.h"

#include "base/clock.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "report/gpu_report.h"

#include <signal.h>

enum {
    ROWS_ALONE = 10,
    ROWS_AMONG_OTHERS = 6,
    PHASE_ROWS = 8,
    WARNING_ROWS = 6,
    CRASH_FRAMES = 5,
    WIDEST_PHASE_NAME = 24,
    WIDTH_FOR_BLOCKS = 96
};

#define NOTICEABLE_SURVIVAL (100 * MILLISECOND)

/* With --wait the recording goes on for the command's descendants. */
static int64_t command_duration(const struct run *run)
{
    int64_t command = 0, others = 0;

    ARRAY_EACH (process, run->processes) {
        int64_t *end = process->pid == run->processes.items[0].pid ? &command : &others;

        *end = MAX(*end, process->ended);
    }
    return !run->start && run->is_finished && others - command > NOTICEABLE_SURVIVAL
               ? command
               : run->duration;
}

static void add_ending(struct screen *screen)
{
    const struct run *run = screen->run;
    const bool is_bad = run->end.ending == ENDING_SIGNAL || run->end.ending == ENDING_OUT_OF_MEMORY;
    char *times = run->is_finished
                      ? xasprintf(" (%s user, %s system)", format_duration(run->end.user).text,
                                  format_duration(run->end.system).text)
                      : xstrdup("");
    const char *style = is_bad ? screen->terminal->red : screen->terminal->bold;
    const int64_t lasted = MIN(command_duration(run), run->duration);
    char *recorded = lasted < run->duration
                         ? xasprintf("; recorded for %s", format_duration(run->duration).text)
                         : xstrdup("");

    if (run->range.to != RANGE_OPEN_END)
        screen_open(screen, "Vigil", "%s from %s to %s of its run", run->facts.program,
                    format_duration(run->start).text, format_duration(run->duration).text);
    else
        screen_say(screen, style, "Vigil", "%s %s after %s%s%s", run->facts.program,
                   describe_ending(run), format_duration(lasted).text, recorded, times);
    free(recorded);
    free(times);
}

static bool has_crashed(const struct run *run)
{
    const int64_t signal = run->end.status;

    return run->end.ending == ENDING_OUT_OF_MEMORY ||
           (run->end.ending == ENDING_SIGNAL && signal != SIGINT && signal != SIGTERM &&
            signal != SIGPIPE && signal != SIGHUP);
}

static void add_last_stacks(struct screen *screen)
{
    const struct run *run = screen->run;
    const struct profile *cpu = run->profiles[RUN_CPU];
    struct table *table = screen_begin_table(screen, "rnp");
    frame_list frames = {0};

    screen_say(screen, screen->terminal->red, "Last",
               "stacks sampled before the end, which need not be where it failed");
    for (size_t i = 0; i < run->last_stack_count; i++) {
        const char *names[CRASH_FRAMES] = {0};

        sample_frames(cpu, &cpu->samples.items[run->last_stacks[i].sample], &frames);
        for (size_t depth = 0; depth < MIN(frames.count, CRASH_FRAMES); depth++)
            names[depth] = profile_text(cpu, frames.items[depth].name);
        table_add(table, "", "-%s", format_duration(run->duration - run->last_stacks[i].time).text);
        screen_add_chain(table, names, CRASH_FRAMES);
        screen_add_place(table, profile_text(cpu, frames.items[0].file), frames.items[0].line);
    }
    screen_end_table(screen);
    ARRAY_FREE(frames);
}

static const char *describe_engine(const struct run *run)
{
    if (run_engines(run) == (1U << ENGINE_TIMER | 1U << ENGINE_PERF))
        return "timer and perf engines";
    switch (run_engine(run)) {
    case ENGINE_PERF:
        return run->engine.sees_kernel ? "perf engine"
                                       : "perf engine, which sees no kernel stacks here";
    case ENGINE_TIMER:
        return "timer engine";
    case ENGINE_PTRACE:
        return "ptrace engine, which misses short threads";
    default:
        return "unknown engine";
    }
}

static void add_cpu(struct screen *screen)
{
    const struct run *run = screen->run;
    const struct profile *cpu = run->profiles[RUN_CPU];
    const struct hotspots *hotspots = &screen->findings->cpu;
    const size_t rows =
        run->profiles[RUN_WALL] || run->profiles[RUN_HEAP] ? ROWS_AMONG_OTHERS : ROWS_ALONE;
    struct table *table = screen_begin_table(screen, "rsrsnp");

    if (!run->quality.with_stack) {
        screen_open(screen, "CPU", "%s and no stacks (%s)", format_duration(hotspots->total).text,
                    describe_engine(run));
        return;
    }
    screen_open(screen, "CPU", "%s in %s (%s); %s of stacks complete, %s of frames named",
                format_duration(hotspots->total).text,
                format_samples(profile_total(cpu, SAMPLES_COLUMN)).text, describe_engine(run),
                format_percent((double)run->quality.complete, (double)run->quality.with_stack).text,
                format_percent(run->quality.named_frames, run->quality.frames).text);
    table_add_headings(table, (const char *[]){"own", "", "total", "", "function", ""});
    for (size_t i = 0; i < MIN(rows, hotspots->rows.count) &&
                       hotspots->rows.items[i].own > hotspots->total / 1000;
         i++) {
        const struct hotspot *row = &hotspots->rows.items[i];

        table_add_share(table, row->own, "nanoseconds", hotspots->total);
        table_add_share(table, row->total, "nanoseconds", hotspots->total);
        screen_add_hotspot(table, cpu, row);
        screen_add_place(table, profile_text(cpu, row->file), row->line);
    }
    screen_end_table(screen);
}

/* The longest phases, in the order in which they first ran. */
static bool is_shown(const struct run *run, const struct phase_group *group)
{
    size_t longer = 0;

    for (size_t i = 0; group->has_files && i < run->phase_groups.count; i++) {
        const struct phase_group *other = &run->phase_groups.items[i];

        longer += other->time > group->time || (other->time == group->time && other < group);
    }
    return group->has_files && longer < PHASE_ROWS;
}

static void add_phases(struct screen *screen)
{
    const struct run *run = screen->run;
    const bool has_heap = run_has_heap(run);
    const bool has_gpu = run->profiles[RUN_GPU];
    const bool has_blocks = has_heap && screen->terminal->width >= WIDTH_FOR_BLOCKS;
    const char *const headings[] = {"phase",
                                    "time",
                                    "cpu",
                                    has_gpu ? "gpu" : NULL,
                                    has_heap ? "allocated" : NULL,
                                    has_blocks ? "blocks" : NULL,
                                    has_heap ? "live" : NULL,
                                    has_heap ? "peak" : NULL,
                                    "hottest"};
    char *layout = xasprintf("l%.*sn", 2 + has_gpu + 3 * has_heap + has_blocks, "rrrrrrr");
    struct table *table = screen_begin_table(screen, layout);
    struct buffer name = {0};

    screen_open(screen, "Phases", "%s, under %s %s%s",
                format_count((int64_t)run->phases.count).text,
                format_count((int64_t)run->phase_groups.count).text,
                run->phase_groups.count == 1 ? "name" : "names",
                run->phase_groups.count > PHASE_ROWS
                    ? "; these are the longest, and phases.txt has them all"
                    : "");
    for (size_t i = 0; i < COUNT(headings); i++)
        if (headings[i])
            table_add(table, screen->terminal->dim, "%s", headings[i]);
    ARRAY_EACH (group, run->phase_groups) {
        if (!is_shown(run, group))
            continue;
        name.size = 0;
        text_add_short_name(&name, group->name,
                            MIN(screen->terminal->width / 6, WIDEST_PHASE_NAME));
        if (group->count > 1)
            buffer_printf(&name, " x%lld", (long long)group->count);
        table_add(table, "", "%s", buffer_text(&name));
        table_add(table, "", "%s", format_duration(group->time).text);
        table_add(table, "", "%s", run->profiles[RUN_CPU] ? format_duration(group->cpu).text : "-");
        if (has_gpu)
            table_add(table, "", "%s", format_duration(group->gpu).text);
        if (has_heap) {
            table_add(table, "", "%s", format_bytes(group->bytes).text);
            if (has_blocks)
                table_add(table, "", "%s", format_count(group->objects).text);
            table_add(table, "", "%s", format_bytes(group->live).text);
            table_add(table, "", "%s", format_bytes(group->peak).text);
        }
        table_add(table, "", "%s",
                  screen->findings->hottest_in_phase[group - run->phase_groups.items]);
    }
    screen_end_table(screen);
    buffer_free(&name);
    free(layout);
}

/* The profile that best explains the run. */
static const char *next_command(const struct findings *findings)
{
    const struct run *run = findings->run;
    const struct profile *cpu = run->profiles[RUN_CPU];
    /* A program that waits for a CPU needs the CPU profile all the more. */
    const bool mostly_waited =
        !cpu || profile_total(cpu, TIME_COLUMN) + findings->waits.main.states[STATE_RUNNABLE] <
                    (run->duration - run->start) / 2;

    if (run->gpu.calls)
        return "vigil top --gpu";
    if (run->profiles[RUN_HEAP] &&
        (run->end.ending == ENDING_OUT_OF_MEMORY || (!cpu && !run->profiles[RUN_WALL])))
        return "vigil top --peak";
    return mostly_waited && run->profiles[RUN_WALL] ? "vigil top --wall" : "vigil top";
}

static void add_files(struct screen *screen, const char *folder, const file_names *files)
{
    struct buffer names = {0};
    size_t pictures = 0;

    /* One flame graph stands for the pictures. */
    ARRAY_EACH (file, *files)
        if (!text_ends_with(*file, ".svg") || pictures++ == 0)
            buffer_printf(&names, " %s", *file);
    if (pictures > 1)
        buffer_printf(&names, " and %zu more %s", pictures - 1,
                      pictures == 2 ? "picture" : "pictures");
    screen_open(screen, "Files", "%s/:%s", folder, buffer_text(&names));
    buffer_free(&names);
    screen_add_command(screen, true, next_command(screen->findings), folder);
    screen_offer_page(screen, folder, files);
}

void summary_text(const struct findings *findings, const char *folder, const file_names *files,
                  const struct terminal *terminal, struct buffer *out)
{
    const struct run *run = findings->run;
    struct screen screen = {findings, run, terminal, out};

    add_ending(&screen);
    screen_add_deadlocks(&screen);
    if (has_crashed(run) && run->last_stack_count)
        add_last_stacks(&screen);
    if (run->profiles[RUN_CPU])
        add_cpu(&screen);
    if (run->profiles[RUN_WALL])
        screen_add_wall(&screen);
    screen_add_causes(&screen);
    if (run->profiles[RUN_HEAP])
        screen_add_heap(&screen);
    screen_add_collections(&screen);
    if (run->profiles[RUN_GPU])
        screen_add_gpu(&screen);
    screen_add_events(&screen);
    if (run->phases.count)
        add_phases(&screen);
    screen_add_warnings(&screen, WARNING_ROWS);
    if (files->count)
        add_files(&screen, folder, files);
}
