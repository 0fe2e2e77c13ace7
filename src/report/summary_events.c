/* What the summary says of each --event. */
#include "report/gpu_report.h"

#include "base/units.h"

enum { SCREEN_ROWS = 5, JSON_ROWS = 20, FEWEST_USEFUL_SAMPLES = 30 };

static void add_event(struct screen *screen, enum event_kind event, const struct profile *profile)
{
    struct hot_functions hot = {0};
    struct screen_table storage;
    struct table *table = screen_begin_table(screen, &storage, "rsnp");

    hot_functions_find(profile, TIME_COLUMN, &hot);
    screen_say(screen, screen->terminal->bold, "Event", "%s %s in %s", format_count(hot.total).text,
               event_name(event), format_samples(profile_total(profile, SAMPLES_COLUMN)).text);
    for (size_t i = 0; i < MIN(SCREEN_ROWS, hot.rows.count); i++) {
        const struct hot_function *row = &hot.rows.items[i];
        const char *name = profile_text(profile, row->name);

        table_add(table, "", "%s", format_count(row->self).text);
        table_add(table, screen->terminal->dim, "%s",
                  format_percent((double)row->self, (double)hot.total).text);
        table_add(table, is_admission(name) ? screen->terminal->yellow : "", "%s", name);
        screen_add_place(table, profile_text(profile, row->file), row->line);
    }
    screen_end_table(screen, &storage);
    ARRAY_FREE(hot.rows);
}

void screen_add_events(struct screen *screen)
{
    for (enum event_kind event = 0; event < EVENT_LIMIT; event++)
        if (screen->run->profiles[RUN_FIRST_EVENT + event])
            add_event(screen, event, screen->run->profiles[RUN_FIRST_EVENT + event]);
}

static void json_add_event(struct json *json, enum event_kind event, const struct profile *profile)
{
    struct hot_functions hot = {0};

    hot_functions_find(profile, TIME_COLUMN, &hot);
    json_open_object(json, event_name(event));
    json_integer(json, "total", hot.total);
    json_integer(json, "samples", profile_total(profile, SAMPLES_COLUMN));
    json_open_array(json, "functions");
    for (size_t i = 0; i < MIN(JSON_ROWS, hot.rows.count); i++) {
        json_open_object(json, NULL);
        json_string(json, "name", profile_text(profile, hot.rows.items[i].name));
        json_integer(json, "self", hot.rows.items[i].self);
        json_integer(json, "total", hot.rows.items[i].total);
        json_close(json);
    }
    json_close(json);
    json_close(json);
    ARRAY_FREE(hot.rows);
}

void json_add_events(struct json *json, const struct run *run)
{
    if (!(run->facts.profiles & PROFILE_EVENTS))
        return;
    json_open_object(json, "events");
    for (enum event_kind event = 0; event < EVENT_LIMIT; event++)
        if (run->profiles[RUN_FIRST_EVENT + event])
            json_add_event(json, event, run->profiles[RUN_FIRST_EVENT + event]);
    json_close(json);
}

static int64_t leaf_total(const struct profile *profile, const char *name)
{
    int64_t total = 0;

    ARRAY_EACH (sample, profile->samples)
        if (strcmp(profile_text(profile, location_function(profile, sample->stack[0])), name) == 0)
            total += sample->values[TIME_COLUMN];
    return total;
}

static void diagnose_event(struct run *run, const char *name, const struct profile *profile)
{
    const double total = (double)profile_total(profile, TIME_COLUMN);
    const double lost = (double)leaf_total(profile, FRAME_LOST);
    const double unsampled = (double)leaf_total(profile, FRAME_UNSAMPLED);
    const int64_t samples = profile_total(profile, SAMPLES_COLUMN);

    if (lost > total / 100)
        run_warn(run,
                 "%s of the %s are [lost], because the recorder fell behind. Give a longer period, "
                 "as in --event %s:PERIOD, or raise ulimit -l.",
                 format_percent(lost, total).text, name, name);
    else if (samples < FEWEST_USEFUL_SAMPLES && unsampled > 0)
        run_warn(run,
                 "%s %s gave too few samples (%s) to rank functions. Give a shorter period, as in "
                 "--event %s:PERIOD.",
                 format_count((int64_t)total).text, name, format_count(samples).text, name);
    else if (unsampled > total / 10)
        run_warn(run,
                 "%s of the %s are [unsampled]: each thread ends with part of a period left over. "
                 "Give a shorter period, as in --event %s:PERIOD.",
                 format_percent(unsampled, total).text, name, name);
}

void diagnose_events(struct run *run)
{
    for (enum event_kind event = 0; event < EVENT_LIMIT; event++)
        if (run->profiles[RUN_FIRST_EVENT + event])
            diagnose_event(run, event_name(event), run->profiles[RUN_FIRST_EVENT + event]);
}
