/* The summary's wall section. */
#include "report/text/screen.h"

#include "base/text/units.h"

enum { WAIT_ROWS = 4, GROUP_ROWS = 3, GROUP_WAIT_ROWS = 2, SMALLEST_PART = 100, NOTABLE_PART = 10 };

/* Such as "running 70.0%, sleep 30.0%", the largest first. A barrier counts as a state. */
static char *describe_states(const struct thread_group *group)
{
    int64_t left[STATE_LIMIT + 1] = {0};
    struct buffer text = {0};

    for (enum thread_state state = 0; state < STATE_LIMIT; state++) {
        left[state] = group->states[state] - group->at_barrier[state];
        left[STATE_LIMIT] += group->at_barrier[state];
    }
    for (;;) {
        enum thread_state largest = 0;

        for (enum thread_state state = 0; state <= STATE_LIMIT; state++)
            largest = left[state] > left[largest] ? state : largest;
        if (left[largest] <= group->total / SMALLEST_PART)
            return buffer_text(&text);
        buffer_printf(&text, "%s%s %s", text.size ? ", " : "",
                      largest == STATE_LIMIT ? "waiting at barriers" : thread_state_name(largest),
                      format_percent((double)left[largest], (double)group->total).text);
        left[largest] = 0;
    }
}

static void add_waits(struct screen *screen, const struct thread_group *group, size_t rows,
                      int64_t smallest)
{
    struct table *table = screen_begin_table(screen, "rslnp");

    for (size_t i = 0; i < MIN(rows, group->waits.count) && group->waits.items[i].time > smallest;
         i++) {
        const struct top_wait *wait = &group->waits.items[i];

        table_add_share(table, wait->time, "nanoseconds", group->total);
        table_add(table, "", "%s%s%s", wait->state, *wait->descriptor ? " " : "", wait->descriptor);
        screen_add_chain(table, wait->chain, WAIT_CHAIN - !!wait->under);
        table_append(table, ", under ", wait->under ? wait->under : "", "");
        screen_add_place(table, wait->file, wait->line);
    }
    screen_end_table(screen);
}

static void add_balance(struct screen *screen, const struct thread_group *group)
{
    const struct balance *balance = &group->balance;
    const int64_t mean = balance->count > 1 ? balance->sum / (int64_t)balance->count : 0;

    if (!mean || balance->most < (screen->run->duration - screen->run->start) / NOTABLE_PART)
        return;

    char *verdict = balance->most - mean > mean / 5
                        ? xasprintf(": uneven, with %s (tid %lld) at %.1f times the mean",
                                    balance->busiest->name, (long long)balance->busiest->tid,
                                    (double)balance->most / (double)mean)
                        : xstrdup("");

    screen_continue(screen, "%s ran for least %s, mean %s, most %s%s",
                    balance->count > group->count ? "they and their leader each" : "each",
                    format_duration(balance->least).text, format_duration(mean).text,
                    format_duration(balance->most).text, verdict);
    free(verdict);
}

static void add_group(struct screen *screen, const struct thread_group *group)
{
    char *states = describe_states(group);

    screen_continue(screen, "%s %s %s%s, %s: %s", format_count((int64_t)group->count).text,
                    group->title, member_word(group), group->count == 1 ? "" : "s",
                    format_duration(group->total).text, states);
    free(states);
    add_balance(screen, group);
    if (group->states[STATE_CHILD] < group->total / 2)
        add_waits(screen, group, GROUP_WAIT_ROWS, group->total / NOTABLE_PART);
}

static void add_others(struct screen *screen, const struct waits *waits)
{
    size_t shown = 0;
    int64_t more = 0;

    ARRAY_EACH (group, waits->others)
        if (group->total > waits->main.total / SMALLEST_PART && shown++ < GROUP_ROWS)
            add_group(screen, group);
        else
            more += (int64_t)group->count;
    if (more && shown)
        screen_continue(screen, "and %s more %s%s", format_count(more).text,
                        member_word(&waits->main), more == 1 ? "" : "s");
}

static void add_idle(struct screen *screen, const struct thread_group *group)
{
    char *states = describe_states(group);

    if (group->count)
        screen_continue(screen, "%s %s%s idled throughout: %s",
                        format_count((int64_t)group->count).text, member_word(group),
                        group->count == 1 ? "" : "s", states);
    free(states);
}

void screen_add_wall(struct screen *screen)
{
    const struct waits *waits = &screen->findings->waits;
    char *states = describe_states(&waits->main);

    screen_open(screen, "Wall", "main %s%s%s, %s: %s", member_word(&waits->main),
                waits->main_program ? " of " : "", waits->main_program ? waits->main_program : "",
                format_duration(waits->main.total).text, states);
    free(states);
    add_waits(screen, &waits->main, WAIT_ROWS, waits->main.total / SMALLEST_PART);
    add_others(screen, waits);
    add_idle(screen, &waits->idle);
    add_idle(screen, &waits->idle_tasks);
    if (waits->gil > waits->running / SMALLEST_PART)
        screen_continue(screen,
                        "threads waited %s for Python's GIL: %s of the time in which they had work",
                        format_duration(waits->gil).text,
                        format_percent((double)waits->gil,
                                       (double)(waits->gil + waits->running + waits->runnable))
                            .text);
    if (waits->cpus != CPUS_SUFFICED)
        screen_continue(screen, "%s: %ss ran for %s, and waited %s for a CPU",
                        waits->cpus == CPUS_TOO_FEW ? "the run itself kept the machine busy"
                                                    : "the machine was busy",
                        member_word(&waits->main), format_duration(waits->running).text,
                        format_duration(waits->runnable).text);
}
