/* A comparison for a pull request or a CI job's summary, with the verdict first. Whatever comes
 * from a program or a user is set as code, so that it cannot be markup, a link or a mention. */
#include "report/compare/forms.h"

#include "base/text/escape.h"
#include "report/compare/tables.h"
#include "report/compare/wording.h"

enum { WIDEST_NAME = 120 };

static void add_code(struct buffer *out, const char *text, size_t width, bool is_in_table)
{
    struct buffer safe = {0}, fence = {0};

    text_add_short_name(&safe, text, width);
    do
        buffer_add_byte(&fence, '`');
    while (strstr(buffer_text(&safe), buffer_text(&fence)));

    const char *padding = fence.size > 1 ? " " : "";

    if (safe.size) {
        buffer_printf(out, "%s%s", buffer_text(&fence), padding);
        for (const char *at = buffer_text(&safe); *at; at++)
            buffer_printf(out, "%s%c", *at == '|' && is_in_table ? "\\" : "", *at);
        buffer_printf(out, "%s%s", padding, buffer_text(&fence));
    }
    buffer_free(&safe);
    buffer_free(&fence);
}

/* Frees the table, and returns whether it had a mark of noise. */
static bool add_table(struct buffer *out, struct table *table)
{
    const size_t columns = strlen(table->layout);
    const bool has_noise = table_has_noise(table);

    buffer_add_byte(out, '\n');
    for (size_t i = 0; i < table->cells.count; i++) {
        const char kind = table->layout[i % columns], *text = table->cells.items[i].text;

        buffer_add_text(out, kind != 's' ? "| " : "");
        if (i >= columns && strchr("np", kind))
            add_code(out, text, WIDEST_NAME, true);
        else
            buffer_printf(out, "%s%s", *text == '~' ? "\\" : "", text);
        for (const struct cell *next = table->cells.items[i].next; next; next = next->next) {
            buffer_add_text(out, next->before);
            add_code(out, next->text, WIDEST_NAME, true);
        }
        buffer_add_text(out, i % columns == columns - 1 ? " |\n" : kind != 's' || *text ? " " : "");
        for (size_t column = 0; i == columns - 1 && column <= columns; column++)
            buffer_add_text(out, column == columns              ? "|\n"
                                 : table->layout[column] == 's' ? ""
                                 : table->layout[column] == 'r' ? "|--:"
                                                                : "|---");
    }
    ARRAY_FREE(table->cells);
    arena_free(&table->arena);
    return has_noise;
}

static bool add_breakdown(const struct comparison *comparison, const struct breakdown *breakdown,
                          size_t rows, struct table *table, struct buffer *out)
{
    if (comparison->ran_commands) {
        tabulate_causes(breakdown, table);
        buffer_printf(out, "\n**What changed in %s**\n", breakdown->name);
    } else {
        tabulate_rows(&breakdown->diff, rows, table);
    }
    return add_table(out, table);
}

void comparison_markdown(const struct comparison *comparison, size_t rows, struct buffer *out)
{
    const struct terminal plain = terminal_of(-1);
    char *outcome = describe_outcome(comparison), *remedy = describe_remedy(comparison);
    char *basis = describe_basis(comparison);
    struct table table = {&plain};

    buffer_printf(out, "### %s: %s\n\n",
                  comparison->has_limit ? verdict_word(comparison->verdict) : "Vigil", outcome);
    if (remedy)
        buffer_printf(out, "%s\n\n", remedy);
    if (comparison->doubt) {
        buffer_add_text(out, "**These runs cannot really be compared:** ");
        add_code(out, comparison->doubt, SIZE_MAX, false);
        buffer_add_text(out, "\n\n");
    }
    for (enum side side = 0; side < SIDES; side++) {
        buffer_add_text(out, side ? "- New: " : "- Old: ");
        add_code(out, comparison->sides[side], SIZE_MAX, false);
        buffer_add_byte(out, '\n');
    }
    tabulate_measures(comparison, &table);

    bool has_noise = add_table(out, &table);

    ARRAY_EACH (measure, comparison->measures)
        if (measure->missing) {
            buffer_printf(out, "\nNo %s: ", measure->name);
            add_code(out, measure->missing, SIZE_MAX, false);
            buffer_add_byte(out, '\n');
        }
    ARRAY_EACH (breakdown, comparison->breakdowns)
        if (breakdown->causes.count || !comparison->ran_commands)
            has_noise |= add_breakdown(comparison, breakdown, rows, &(struct table){&plain}, out);
    buffer_printf(out, "\n%s", basis);
    if (has_noise)
        buffer_printf(out, " \\~ is within %s.", describe_noise(comparison));
    buffer_add_byte(out, '\n');
    free(outcome);
    free(remedy);
    free(basis);
}
