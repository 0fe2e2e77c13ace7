/* The summary's wall section. */
#include "report/text/screen.h"

#include "base/text/units.h"

enum { WAIT_ROWS = 4, GROUP_ROWS = 2, SMALLEST_PART = 100 };

/* Such as "running 70.0%, sleep 30.0%", the largest first. */
static char *describe_states(const struct thread_group *group)
{
    struct thread_group left = *group;
    struct buffer text = {0};

    for (;;) {
        enum thread_state largest = 0;

        for (enum thread_state state = 0; state < STATE_LIMIT; state++)
            largest = left.states[state] > left.states[largest] ? state : largest;
        if (left.states[largest] <= group->total / SMALLEST_PART)
            return buffer_text(&text);
        buffer_printf(&text, "%s%s %s", text.size ? ", " : "", thread_state_name(largest),
                      format_percent((double)left.states[largest], (double)group->total).text);
        left.states[largest] = 0;
    }
}

static void add_main_waits(struct screen *screen)
{
    const struct waits *waits = &screen->findings->waits;
    struct screen_table storage;
    struct table *table = screen_begin_table(screen, &storage, "rslnp");

    for (size_t i = 0; i < MIN(WAIT_ROWS, waits->main_waits.count); i++) {
        const struct top_wait *wait = &waits->main_waits.items[i];

        if (wait->time <= waits->main.total / SMALLEST_PART)
            break;
        table_add(table, "", "%s", format_duration(wait->time).text);
        table_add(table, screen->terminal->dim, "%s",
                  format_percent((double)wait->time, (double)waits->main.total).text);
        table_add(table, "", "%s%s%s", wait->state, *wait->descriptor ? " " : "", wait->descriptor);
        screen_add_chain(table, wait->chain, WAIT_CHAIN);
        screen_add_place(table, wait->file, wait->line);
    }
    screen_end_table(screen, &storage);
}

static void add_idle(struct screen *screen, const struct thread_group *group)
{
    char *states = describe_states(group);

    if (group->count)
        screen_say(screen, "", "", "%s %s%s idled throughout: %s",
                   format_count((int64_t)group->count).text, member_word(group),
                   group->count == 1 ? "" : "s", states);
    free(states);
}

void screen_add_wall(struct screen *screen)
{
    const struct waits *waits = &screen->findings->waits;
    char *states = describe_states(&waits->main);

    screen_say(screen, screen->terminal->bold, "Wall", "main %s%s%s, %s: %s",
               member_word(&waits->main), waits->main_program ? " of " : "",
               waits->main_program ? waits->main_program : "",
               format_duration(waits->main.total).text, states);
    free(states);
    add_main_waits(screen);
    for (size_t i = 0; i < MIN(GROUP_ROWS, waits->others.count); i++) {
        const struct thread_group *group = &waits->others.items[i];

        if (group->total <= waits->main.total / SMALLEST_PART)
            continue;
        states = describe_states(group);
        screen_say(screen, "", "", "%s %s %s%s, %s: %s", format_count((int64_t)group->count).text,
                   group->name, member_word(group), group->count == 1 ? "" : "s",
                   format_duration(group->total).text, states);
        free(states);
    }
    add_idle(screen, &waits->idle);
    add_idle(screen, &waits->idle_tasks);
}
