/* What the summary says of each kind that has a plain `section`, such as an --event. */
#include "report/text/screen.h"

#include "base/text/units.h"

enum { SCREEN_ROWS = 5 };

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
