#include "report/text/table.h"

#include "base/intern.h"
#include "base/text/escape.h"
#include "base/text/units.h"

enum { GAP = 2, WIDEST_PADDING = 60, NARROWEST_NAME = 16, NARROWEST_PATH = 12, USUAL_PATH = 18 };
enum { SHORTEST_FOLLOWER = 10, WIDEST_FOLLOWER = 36, MOST_TWINS = 16 };

void table_add(struct table *table, const char *style, const char *format, ...)
{
    char *raw = FORMATTED(format);
    struct buffer safe = {0};

    text_add_terminal(&safe, raw);
    ARRAY_PUSH(table->cells,
               (struct cell){arena_copy(&table->arena, safe.bytes, safe.size), style});
    free(raw);
    buffer_free(&safe);
}

void table_add_share(struct table *table, int64_t value, const char *unit, int64_t whole)
{
    table_add(table, "", "%s", format_value(value, unit).text);
    table_add(table, table->terminal->dim, "%s", format_percent((double)value, (double)whole).text);
}

void table_append(struct table *table, const char *before, const char *name, const char *after)
{
    if (!*name)
        return;
    table_add(table, "", "%s", name);

    struct cell added = table->cells.items[--table->cells.count];
    struct cell *last = &table->cells.items[table->cells.count - 1];

    while (last->next)
        last = last->next;
    added.before = before;
    added.after = after;
    last->next = memcpy(arena_alloc(&table->arena, sizeof added), &added, sizeof added);
}

static size_t followers_width(const struct cell *cell, size_t widest)
{
    size_t width = 0;

    while ((cell = cell->next))
        width += text_width(cell->before) + MIN(text_width(cell->text), widest) +
                 text_width(cell->after);
    return width;
}

static size_t room_of_first(const struct cell *cell, size_t room)
{
    return MAX(room - MIN(followers_width(cell, WIDEST_FOLLOWER), room),
               MIN(room, MAX(room * 3 / 5, 28)));
}

/* Shortens the names of a column, and keeps apart those that would then read the same. */
static void shorten_names(struct table *table, size_t column, size_t room)
{
    const size_t columns = strlen(table->layout);
    ARRAY(struct {
        const char *names[MOST_TWINS];
        size_t count;
    })
    groups = {0};
    ARRAY(uint32_t) group_of_row = {0};
    struct intern_table texts = {0};
    struct buffer text = {0};

    for (size_t i = column; i < table->cells.count; i += columns, text.size = 0) {
        const struct cell *cell = &table->cells.items[i];

        text_add_short_name(&text, cell->text, room_of_first(cell, room));
        ARRAY_PUSH(group_of_row, intern_text(&texts, buffer_text(&text)));

        __auto_type group = ARRAY_AT(groups, group_of_row.items[i / columns]);

        if (group->count < MOST_TWINS)
            group->names[group->count++] = cell->text;
    }
    for (size_t row = 0; row < group_of_row.count; row++, text.size = 0) {
        struct cell *cell = &table->cells.items[row * columns + column];
        const __auto_type group = &groups.items[group_of_row.items[row]];

        text_add_name_among(&text, cell->text, room_of_first(cell, room), group->names,
                            group->count);
        cell->text = arena_copy(&table->arena, text.bytes, text.size);
    }
    ARRAY_FREE(groups);
    ARRAY_FREE(group_of_row);
    intern_free(&texts);
    buffer_free(&text);
}

static size_t add_followers(const struct cell *cell, size_t room, struct buffer *out)
{
    const size_t widest = room == SIZE_MAX ? room : WIDEST_FOLLOWER;
    size_t used = text_width(cell->text);
    const size_t first = used;

    while ((cell = cell->next)) {
        const size_t around = text_width(cell->before) + text_width(cell->after);

        if (used + around + MIN(text_width(cell->text), SHORTEST_FOLLOWER) > room)
            break;
        buffer_add_text(out, cell->before);
        used += around + text_add_short_name(out, cell->text, MIN(room - used - around, widest));
        buffer_add_text(out, cell->after);
    }
    return used - first;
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

    const size_t spare = MAX(MIN(room / 3, USUAL_PATH), room - MIN(*name, room));

    *path = spare < MIN(*path, NARROWEST_PATH) ? 0 : MIN(*path, spare);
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
            width += add_followers(&cells[i], room, out);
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
            const struct cell *cell = &table->cells.items[row + i];
            const size_t width =
                text_width(cell->text) + followers_width(cell, fitted ? WIDEST_FOLLOWER : SIZE_MAX);

            widths[i] = MAX(widths[i], width);
        }
    if (fitted)
        fit(table, widths);
    for (size_t i = 0; fitted && i < columns; i++)
        if (table->layout[i] == 'n')
            shorten_names(table, i, widths[i]);
    for (size_t row = 0; row < table->cells.count; row += columns)
        add_row(table, &table->cells.items[row], widths, fitted, out);
    ARRAY_FREE(table->cells);
    arena_free(&table->arena);
}
