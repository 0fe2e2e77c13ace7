/* A comparison on a terminal, with the verdict last, where the eye rests. */
#include "report/compare/forms.h"

#include "base/text/escape.h"
#include "report/compare/tables.h"
#include "report/compare/wording.h"

#include <math.h>

struct printer {
    const struct comparison *comparison;
    const struct terminal *terminal;
    struct buffer *out;
    bool has_noise;
};

__attribute__((format(printf, 3, 4))) static void say(struct printer *printer, const char *style,
                                                      const char *format, ...)
{
    char *line = FORMATTED(format);

    buffer_add_text(printer->out, style);
    text_add_terminal(printer->out, line);
    buffer_printf(printer->out, "%s\n", *style ? printer->terminal->reset : "");
    free(line);
}

static void finish_table(struct printer *printer, struct table *table)
{
    printer->has_noise |= table_has_noise(table);
    table_finish(table, printer->out);
}

static void print_total(struct printer *printer)
{
    const struct measure *measure = &printer->comparison->measures.items[0];
    const struct change *total = &printer->comparison->breakdowns.items[0].diff.total;
    const int64_t growth = total->after - total->before;
    struct buffer *out = printer->out;

    buffer_printf(out, "Change: %s%s",
                  change_style(printer->terminal, measure->is_real, (double)growth),
                  format_growth(growth, measure->unit).text);
    if (total->before)
        buffer_printf(out, " (%s)", format_change(measure->interval.change).text);
    buffer_add_text(out, printer->terminal->reset);
    if (knows_variation(printer->comparison) && total->before)
        buffer_printf(out, ", 95%% interval %s", format_interval(&measure->interval).text);
    if (growth && !measure->is_real)
        buffer_printf(out, ", within %s", describe_noise(printer->comparison));
    buffer_add_byte(out, '\n');
}

static void print_profiles(struct printer *printer, size_t rows)
{
    struct table table = {printer->terminal};
    const size_t changed =
        tabulate_rows(&printer->comparison->breakdowns.items[0].diff, rows, &table);

    print_total(printer);
    if (!changed)
        table.cells.count = 0;
    buffer_add_text(printer->out, changed ? "\n" : "No function differs.\n");
    finish_table(printer, &table);
    if (changed > rows)
        say(printer, printer->terminal->dim, "  and %s more; -n 0 shows all",
            format_count((int64_t)(changed - rows)).text);
}

static void print_commands(struct printer *printer)
{
    const struct comparison *comparison = printer->comparison;
    struct table table = {printer->terminal};
    bool has_causes = false;

    buffer_add_byte(printer->out, '\n');
    tabulate_measures(comparison, &table);
    finish_table(printer, &table);
    ARRAY_EACH (measure, comparison->measures)
        if (measure->missing)
            say(printer, "", "  %s: unknown; Vigil %s", measure->name, measure->missing);
    ARRAY_EACH (breakdown, comparison->breakdowns) {
        if (!breakdown->causes.count)
            continue;
        has_causes = true;
        table = (struct table){printer->terminal};
        buffer_add_byte(printer->out, '\n');
        say(printer, printer->terminal->bold, "What changed in %s", breakdown->name);
        tabulate_causes(breakdown, &table);
        finish_table(printer, &table);
    }
    if (!has_causes)
        buffer_printf(printer->out, "\nNo function or wait changed by more than %s.\n",
                      describe_noise(comparison));
}

static void print_verdict(struct printer *printer)
{
    const struct comparison *comparison = printer->comparison;
    const struct terminal *terminal = printer->terminal;
    const char *const styles[] = {[VERDICT_WITHIN] = terminal->green,
                                  [VERDICT_OVER] = terminal->red,
                                  [VERDICT_CANNOT_TELL] = terminal->yellow};
    char *outcome = describe_outcome(comparison), *remedy = describe_remedy(comparison);

    buffer_printf(printer->out, "\n%s%s%s: ", styles[comparison->verdict],
                  verdict_word(comparison->verdict), terminal->reset);
    say(printer, "", "%s", outcome);
    if (remedy)
        say(printer, "", "%s", remedy);
    free(outcome);
    free(remedy);
}

void comparison_text(const struct comparison *comparison, size_t rows,
                     const struct terminal *terminal, struct buffer *out)
{
    struct printer printer = {comparison, terminal, out};
    char *basis = describe_basis(comparison);

    say(&printer, "", "Old: %s", comparison->sides[OLD_SIDE]);
    say(&printer, "", "New: %s", comparison->sides[NEW_SIDE]);
    if (comparison->ran_commands)
        print_commands(&printer);
    else
        print_profiles(&printer, rows);
    if (printer.has_noise)
        say(&printer, terminal->dim, "  ~ within %s", describe_noise(comparison));
    buffer_add_byte(out, '\n');
    say(&printer, "", "%s", basis);
    if (comparison->folder)
        say(&printer, "", "The runs and change.html are in %s", comparison->folder);
    if (comparison->has_limit)
        print_verdict(&printer);
    free(basis);
}
