/* The summary's sections on who held whom up: deadlocks, blame, commands and the critical path. */
#include "report/text/screen.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/code_kind.h"

enum {
    BLAME_ROWS = 4,
    COMMAND_ROWS = 5,
    FEWEST_COMMAND_ROWS = 3,
    PATH_ROWS = 5,
    DEADLOCK_ROWS = 8,
    MANY_PROCESSES = 4,
    WIDEST_LOCK = 24,
    FEW_STEPS = 12
};
enum { SMALLEST_PART = 50, SHORTEST_BLAME = 10 * 1000 * 1000 };

static const char *brief_of(const struct screen *screen, const struct run_thread *thread)
{
    return command_brief(&screen->findings->commands,
                         process_text(&screen->run->processes.items[thread->process]));
}

static void add_deadlocked(struct screen *screen, const struct run_deadlock *member)
{
    const struct run_thread *thread = &screen->run->threads.items[member->thread];
    const struct run_thread *holder = &screen->run->threads.items[member->holder];
    struct table *table = screen_begin_table(screen, "np");

    if (member->cause == CAUSE_JOIN)
        screen_continue(screen, "%s (tid %lld) waits for tid %lld to end", thread->name,
                        (long long)thread->tid, (long long)holder->tid);
    else
        screen_continue(screen, "%s (tid %lld) waits for %s %s, which tid %lld%s holds",
                        thread->name, (long long)thread->tid, wait_cause_name(member->cause),
                        member->lock, (long long)holder->tid, holder == thread ? " itself" : "");
    screen_add_chain(table, member->chain, DEADLOCK_FRAMES);
    screen_add_place(table, member->file, member->line);
    screen_end_table(screen);
}

void screen_add_deadlocks(struct screen *screen)
{
    const struct run *run = screen->run;
    const size_t shown = MIN(run->deadlocks.count, DEADLOCK_ROWS);

    for (size_t i = 0; i < shown; i++) {
        const struct run_deadlock *member = &run->deadlocks.items[i];

        if (!i || member->cycle != member[-1].cycle)
            screen_say(
                screen, screen->terminal->red, "Hung", "a deadlock in %s, for %s%s",
                brief_of(screen, &run->threads.items[member->thread]),
                run->facts.mode == STARTED_BY_ATTACH ? "at least " : "",
                format_duration(run->threads.items[member->thread].ended - member->since).text);
        add_deadlocked(screen, member);
    }
    if (shown < run->deadlocks.count)
        screen_continue(screen, "and %zu more threads, which summary.json lists",
                        run->deadlocks.count - shown);
}

static bool has_many_processes(const struct findings *findings)
{
    return findings->commands.process_count >= MANY_PROCESSES && findings->commands.all.count > 2;
}

/* The critical path says more of the children of a build. */
static bool is_worth_a_line(const struct screen *screen, const struct blame_row *row)
{
    return row->time >=
               MAX((screen->run->duration - screen->run->start) / SMALLEST_PART, SHORTEST_BLAME) &&
           (is_lock_cause(row->cause) || !is_admission(row->function)) &&
           !(row->cause == CAUSE_CHILD && has_many_processes(screen->findings));
}

static void add_blame_row(const struct screen *screen, struct table *table,
                          const struct blame_row *row)
{
    const bool is_of_programs = row->cause >= CAUSE_CHILD;
    struct buffer lock = {0};

    text_add_short_name(&lock, row->lock, WIDEST_LOCK);
    table_add(table, "", "%s", format_duration(row->time).text);
    if (row->lock_count > 1)
        table_add(table, "", "%s, %zu of them", wait_cause_name(row->cause), row->lock_count);
    else
        table_add(table, "", "%s%s%s", wait_cause_name(row->cause), *row->lock ? " " : "",
                  buffer_text(&lock));
    buffer_free(&lock);
    if (*row->waiter && !is_unnamed(row->waiter) && !is_of_programs)
        table_add(table, "", "%s", row->waiter);
    else
        table_add(table, "", "%s", *row->waiter_thread ? row->waiter_thread : "others");
    table_append(table, " ", row->has_other_waiters ? "etc." : "", "");
    if (is_of_programs || is_unnamed(row->function)) {
        table_append(table, " waited for ",
                     command_brief(&screen->findings->commands, row->command), "");
        table_append(table, ", in ", row->place_time > row->time / 3 ? row->function : "", "");
    } else {
        table_append(table, " waited for ", row->function, "");
        table_append(table, " < ", is_unnamed(row->caller) ? "" : row->caller, "");
        table_append(table, ", in ", row->inside, "");
    }
    screen_add_place(table, row->place_time > row->time / 3 ? row->file : "", row->line);
}

static void add_blame(struct screen *screen)
{
    const blame_rows *rows = &screen->findings->blame;
    struct table *table = screen_begin_table(screen, "rlnp");
    struct buffer parts = {0};
    int64_t locks = 0, unknown = 0, total = 0;
    size_t shown = 0;

    ARRAY_EACH (row, *rows) {
        total += row->time;
        locks += is_lock_cause(row->cause) ? row->time : 0;
        unknown += !is_lock_cause(row->cause) && is_admission(row->function) ? row->time : 0;
    }
    /* Locks come first, though they leave a line for the longest of the rest. */
    for (int are_locks = 1; are_locks >= 0; are_locks--)
        ARRAY_EACH (row, *rows)
            if ((is_lock_cause(row->cause) || row->cause == CAUSE_SEMAPHORE) == are_locks &&
                is_worth_a_line(screen, row) && shown + (size_t)are_locks < BLAME_ROWS) {
                add_blame_row(screen, table, row);
                shown++;
            }
    if (locks)
        buffer_printf(&parts, ", %s of it for locks", format_duration(locks).text);
    if (unknown > total / 4)
        buffer_printf(&parts, "; %s has no known cause", format_duration(unknown).text);
    if (shown)
        screen_open(screen, "Blame", "threads waited %s for each other%s",
                    format_duration(total).text, buffer_text(&parts));
    buffer_free(&parts);
    screen_end_table(screen);
}

/* In two parts, so that a narrow column cuts the arguments and not the program. */
static void add_brief(struct table *table, const char *brief)
{
    const size_t length = strcspn(brief, " ");

    table_add(table, "", "%.*s", (int)length, brief);
    table_append(table, " ", brief[length] ? brief + length + 1 : "", "");
}

static void add_commands(struct screen *screen)
{
    const struct commands *commands = &screen->findings->commands;
    struct table *table = screen_begin_table(screen, "rrrn");

    screen_open(screen, "Jobs", "%s processes; the costliest commands",
                format_count(commands->process_count).text);
    table_add_headings(table, (const char *[]){"cpu", "elapsed", "runs", "command"});
    for (size_t i = 0; i < MIN(COMMAND_ROWS, commands->costliest.count); i++) {
        const struct command_cost *command = commands->costliest.items[i];

        if (i >= FEWEST_COMMAND_ROWS &&
            command->cpu < commands->costliest.items[0]->cpu / SMALLEST_PART)
            break;
        table_add(table, "", "%s",
                  screen->run->profiles[RUN_CPU] ? format_duration(command->cpu).text : "-");
        table_add(table, "", "%s", format_duration(command->elapsed).text);
        table_add(table, "", "%s", format_count(command->count).text);
        add_brief(table, command->brief);
    }
    screen_end_table(screen);
}

ORDER(earliest_first, struct path_share, COMPARE(a->start, b->start))

static void add_path_row(const struct screen *screen, struct table *table,
                         const struct path_share *share)
{
    const struct run *run = screen->run;
    const struct run_thread *thread = share->thread;
    const struct thread_facts *facts =
        &screen->findings->waits.threads[thread - run->threads.items];
    const char *place =
        thread->wall[STATE_RUNNING] > share->time / 10 ? facts->hottest : facts->place;

    table_add_share(table, share->time, "nanoseconds", run->duration - run->start);
    table_add(table, screen->terminal->dim, "from %s", format_duration(share->start).text);
    if (thread->tid && thread->tid != run->processes.items[thread->process].pid)
        table_add(table, "", "%s (tid %lld)", thread->name, (long long)thread->tid);
    else
        add_brief(table, thread->task ? thread->name : brief_of(screen, thread));
    table_append(table, ", in ", is_unnamed(place) ? "" : place, "");
}

static char *describe_cpus(const struct screen *screen)
{
    const int64_t elapsed = screen->run->duration - screen->run->start;
    const int64_t running = screen->findings->waits.running,
                  alone = screen->findings->path.one_cpu_time;
    struct buffer text = {0};

    if (running > elapsed / 5)
        buffer_printf(&text, "; it used %.1f of %lld CPUs", (double)running / (double)elapsed,
                      (long long)screen->run->facts.cpu_count);
    if (running > elapsed && alone > elapsed / SMALLEST_PART)
        buffer_printf(&text, ", and for %s only one", format_duration(alone).text);
    return buffer_text(&text);
}

/* Where the main thread decided nearly all, or threads only passed a lock around, the other
 * sections have said it. */
static void add_path(struct screen *screen)
{
    const struct run *run = screen->run;
    const struct critical_path *path = &screen->findings->path;
    const int64_t elapsed = run->duration - run->start;
    struct path_share longest[PATH_ROWS];
    size_t count = 0;
    int64_t others = 0;
    bool has_children = false;

    ARRAY_EACH (share, path->shares) {
        if (share->thread->tid != run->processes.items[0].pid && share->thread->task != 1)
            others += share->time;
        has_children |=
            run->processes.items[share->thread->process].pid != run->processes.items[0].pid;
        if (count < PATH_ROWS && (!count || share->time >= longest[0].time / SMALLEST_PART))
            longest[count++] = *share;
    }
    if (others <= elapsed / 5 || others < SHORTEST_BLAME ||
        run->end.ending == ENDING_LEFT_RUNNING || (!has_children && path->steps.count > FEW_STEPS))
        return;

    struct table *table = screen_begin_table(screen, "rsln");

    char *cpus = describe_cpus(screen);

    screen_open(screen, "Path", "a chain of %s steps decided the elapsed time%s",
                format_count((int64_t)path->steps.count).text, cpus);
    free(cpus);
    qsort(longest, count, sizeof *longest, earliest_first);
    for (size_t i = 0; i < count; i++)
        add_path_row(screen, table, &longest[i]);
    screen_end_table(screen);
}

void screen_add_causes(struct screen *screen)
{
    add_blame(screen);
    if (has_many_processes(screen->findings))
        add_commands(screen);
    add_path(screen);
}
