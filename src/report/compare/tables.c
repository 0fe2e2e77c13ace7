#include "report/compare/tables.h"

#include "report/compare/wording.h"

#include <math.h>

#define NOISE_MARK "~"

const char *change_style(const struct terminal *terminal, bool is_real, double growth)
{
    return !is_real ? terminal->dim : growth > 0 ? terminal->red : terminal->green;
}

static void add_change(struct table *table, const struct change *change, const char *unit)
{
    const int64_t growth = change->after - change->before;
    const char *style = change_style(table->terminal, change_is_real(change), (double)growth);

    table_add(table, "", "%s", format_value(change->before, unit).text);
    table_add(table, "", "%s", format_value(change->after, unit).text);
    table_add(table, style, "%s", format_growth(growth, unit).text);
    table_add(table, style, "%s", growth && !change_is_real(change) ? NOISE_MARK : "");
}

void tabulate_measures(const struct comparison *comparison, struct table *table)
{
    table->layout = "lrrrsl";
    table_add_headings(table,
                       (const char *[]){"", "old", "new", "change", "",
                                        knows_variation(comparison) ? "95% interval" : "sampling"});
    ARRAY_EACH (measure, comparison->measures) {
        const double change = measure->interval.change;
        const char *style = change_style(table->terminal, measure->is_real, change);

        if (measure->missing)
            continue;
        table_add(table, "", "%s", measure->name);
        for (enum side side = 0; side < SIDES; side++)
            table_add(table, "", "%s",
                      format_value(llround(measure->tally.mean[side]), measure->unit).text);
        table_add(table, style, "%s", format_change(change).text);
        table_add(table, style, "%s", change != 0 && !measure->is_real ? NOISE_MARK : "");
        table_add(table, "", "%s", format_interval(&measure->interval).text);
    }
}

/* A wait's name has its caller already. */
static const char *caller_of(const struct cause *cause, bool is_wait)
{
    return cause->under && !(is_wait && strstr(cause->row->name, cause->under)) ? cause->under : "";
}

void tabulate_causes(const struct breakdown *breakdown, struct table *table)
{
    const char *unit = breakdown->diff.unit;
    const bool are_waits = strcmp(breakdown->key, "waits") == 0;
    bool has_callers = false;

    ARRAY_EACH (cause, breakdown->causes)
        has_callers |= *caller_of(cause, are_waits) != '\0';
    table->layout = "rrrsrnp";
    table_add_headings(table, (const char *[]){"old", "new", "change", "", "margin",
                                               are_waits ? "wait" : "function",
                                               has_callers ? "mostly under" : ""});
    ARRAY_EACH (cause, breakdown->causes) {
        const struct change *change = cause->is_total ? &cause->row->total : &cause->row->own;

        add_change(table, change, unit);
        table_add(table, table->terminal->dim, "%s",
                  format_value(llround(fmin(change->noise, 0x1p62)), unit).text);
        table_add(table, "", "%s%s", cause->row->name, cause->is_total ? ", with its callees" : "");
        table_append(table, ", in ", cause->inside ? cause->inside : "", "");
        table_add(table, "", "%s", caller_of(cause, are_waits));
    }
}

size_t tabulate_rows(const struct diff *diff, size_t most, struct table *table)
{
    size_t changed = 0;
    bool is_own = false;

    ARRAY_EACH (row, diff->rows)
        is_own |= row->own.before != row->self.before || row->own.after != row->self.after;
    table->layout = "rrrsrrrsn";
    table_add_headings(table, (const char *[]){is_own ? "old own" : "old self",
                                               is_own ? "new own" : "new self", "change", "",
                                               "old total", "new total", "change", "", "function"});
    ARRAY_EACH (row, diff->rows) {
        if ((row->own.before == row->own.after && row->total.before == row->total.after) ||
            changed++ >= most)
            continue;
        add_change(table, &row->own, diff->unit);
        add_change(table, &row->total, diff->unit);
        table_add(table, "", "%s", row->name);
    }
    return changed;
}

bool table_has_noise(const struct table *table)
{
    const size_t columns = strlen(table->layout);

    for (size_t i = 0; i < table->cells.count; i++)
        if (table->layout[i % columns] == 's' && *table->cells.items[i].text)
            return true;
    return false;
}
