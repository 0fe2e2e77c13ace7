#include "report/text/table.h"

#include "base/text/escape.h"

enum { GAP = 2, WIDEST_PADDING = 60, NARROWEST_NAME = 16, NARROWEST_PATH = 12 };

void table_add(struct table *table, const char *style, const char *format, ...)
{
    struct buffer raw = {0}, safe = {0};
    va_list args;

    va_start(args, format);
    buffer_vprintf(&raw, format, args);
    va_end(args);
    text_add_terminal(&safe, buffer_text(&raw));
    ARRAY_PUSH(table->cells,
               (struct cell){arena_copy(&table->arena, safe.bytes, safe.size), style});
    buffer_free(&raw);
    buffer_free(&safe);
}

void table_add_headings(struct table *table, const char *const *headings)
{
    for (size_t i = 0; table->layout[i]; i++)
        table_add(table, table->terminal->dim, "%s", headings[i]);
}

/* Names get at least two thirds of the room that the figures leave. */
static void fit(const struct table *table, size_t *widths)
{
    size_t used = 0, none = 0, *name = &none, *path = &none;

    for (size_t i = 0; table->layout[i]; i++) {
        used += table->layout[i] == 's' ? 1 : GAP;
        if (table->layout[i] == 'n')
            name = &widths[i];
        else if (table->layout[i] == 'p')
            path = &widths[i];
        else
            used += widths[i];
    }

    const size_t room = MAX(table->terminal->width, used + NARROWEST_NAME) - used;

    if (*name + *path <= room)
        return;
    *path = MIN(*path, MAX(room / 3, room - MIN(*name, room)));
    if (*path < NARROWEST_PATH)
        *path = 0;
    *name = MIN(*name, room - *path);
}

static void add_row(const struct table *table, const struct cell *cells, const size_t *widths,
                    bool fitted, struct buffer *out)
{
    size_t owed = 0; /* spaces, which are written only if something follows */

    for (size_t i = 0; table->layout[i]; i++) {
        const char kind = table->layout[i];
        const size_t room = fitted ? widths[i] : SIZE_MAX;
        size_t width = room ? text_width(cells[i].text) : 0;

        owed += (kind == 's' ? 1 : GAP) + (strchr("rs", kind) ? widths[i] - width : 0);
        if (width) {
            buffer_printf(out, "%*s%s", (int)owed, "", cells[i].style);
            width =
                (kind == 'p' ? text_add_short_path : text_add_short_name)(out, cells[i].text, room);
            buffer_add_text(out, *cells[i].style ? table->terminal->reset : "");
            owed = 0;
        }
        if (!strchr("rs", kind))
            owed += MAX(MIN(widths[i], fitted ? SIZE_MAX : WIDEST_PADDING), width) - width;
    }
    buffer_add_byte(out, '\n');
}

void table_finish(struct table *table, struct buffer *out)
{
    const size_t columns = strlen(table->layout);
    const bool fitted = table->terminal->interactive || getenv("COLUMNS");
    size_t widths[TABLE_MAX_COLUMNS] = {0};

    for (size_t row = 0; row < table->cells.count; row += columns)
        for (size_t i = 0; i < columns; i++) {
            const size_t width = text_width(table->cells.items[row + i].text);

            widths[i] = MAX(widths[i], width);
        }
    if (fitted)
        fit(table, widths);
    for (size_t row = 0; row < table->cells.count; row += columns)
        add_row(table, &table->cells.items[row], widths, fitted, out);
    ARRAY_FREE(table->cells);
    arena_free(&table->arena);
}
