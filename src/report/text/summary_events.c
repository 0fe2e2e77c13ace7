/* What the summary says of each kind that has a plain `section`, such as an --event. */
#include "report/gpu_report.h"

#include "base/text/units.h"
#include "profile/hot_functions.h"

enum { SCREEN_ROWS = 5, JSON_ROWS = 20 };

static void add_event(struct screen *screen, enum run_profile kind, const struct profile *profile)
{
    struct hotspots hot;
    const char *unit = profile_kinds[kind].columns[TIME_COLUMN][1];
    struct table *table = screen_begin_table(screen, "rsnp");

    hotspots_find_own(profile, TIME_COLUMN, HOTSPOT_COPIES, &hot);
    screen_open(screen, profile_kinds[kind].section, "%s %s in %s",
                format_value(hot.total, unit).text, profile_kinds[kind].name,
                format_samples(profile_total(profile, SAMPLES_COLUMN)).text);
    for (size_t i = 0; i < MIN(SCREEN_ROWS, hot.rows.count) && hot.rows.items[i].own; i++) {
        const struct hotspot *row = &hot.rows.items[i];

        table_add_share(table, row->own, unit, hot.total);
        screen_add_hotspot(table, profile, row);
        screen_add_place(table, profile_text(profile, row->file), row->line);
    }
    screen_end_table(screen);
    ARRAY_FREE(hot.rows);
}

void screen_add_events(struct screen *screen)
{
    EACH_KIND (kind)
        if (profile_kinds[kind].section && screen->run->profiles[kind])
            add_event(screen, kind, screen->run->profiles[kind]);
}

static void json_add_event(struct json *json, enum run_profile kind, const struct profile *profile)
{
    struct hot_functions hot = {0};

    hot_functions_find(profile, TIME_COLUMN, &hot);
    json_open_object(json, profile_kinds[kind].name);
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
    EACH_KIND (kind)
        if (profile_kinds[kind].section && !is_event_kind(kind) && run->profiles[kind])
            json_add_event(json, kind, run->profiles[kind]);
    if (!(run->facts.profiles & PROFILE_EVENTS))
        return;
    json_open_object(json, "events");
    EACH_KIND (kind)
        if (is_event_kind(kind) && run->profiles[kind])
            json_add_event(json, kind, run->profiles[kind]);
    json_close(json);
}
