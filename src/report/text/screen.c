#include "report/text/screen.h"

#include "base/file.h"
#include "base/text/escape.h"

enum { MARGIN = 8, WIDEST_PARAGRAPH = 120 };

void screen_say(struct screen *screen, const char *style, const char *heading, const char *format,
                ...)
{
    const size_t width = MIN(screen->terminal->width, WIDEST_PARAGRAPH);
    char *raw = FORMATTED(format);
    struct buffer safe = {0};
    size_t column = MARGIN;
    char *rest;

    text_add_terminal(&safe, raw);
    buffer_printf(screen->out, "%s%-*s%s", style, MARGIN - 1, heading,
                  *style ? screen->terminal->reset : "");
    for (char *word = strtok_r(buffer_text(&safe), " ", &rest); word;
         word = strtok_r(NULL, " ", &rest)) {
        /* Only a terminal wraps badly; elsewhere a whole line is easier to search. */
        if (screen->terminal->interactive && column > MARGIN &&
            column + text_width(word) >= width) {
            buffer_printf(screen->out, "\n%*s", MARGIN - 1, "");
            column = MARGIN;
        }
        buffer_printf(screen->out, " %s", word);
        column += text_width(word) + 1;
    }
    buffer_add_byte(screen->out, '\n');
    free(raw);
    buffer_free(&safe);
}

void screen_add_warnings(struct screen *screen, size_t rows)
{
    const size_t count = screen->run->warnings.count, shown = count > rows ? rows - 1 : count;
    const char *style = screen->terminal->yellow;

    for (size_t i = 0; i < shown; i++)
        screen_say(screen, style, "Warning", "%s", screen->run->warnings.items[i]);
    if (shown < count)
        screen_say(screen, style, "Warning", "summary.json has %zu more.", count - shown);
}

struct table *screen_begin_table(struct screen *screen, const char *layout)
{
    screen->indented = *screen->terminal;
    screen->indented.width -= MARGIN;
    screen->indented.interactive = true;
    screen->table = (struct table){&screen->indented, layout};
    return &screen->table;
}

void screen_end_table(struct screen *screen)
{
    struct buffer rows = {0};
    char *rest;

    table_finish(&screen->table, &rows);
    for (char *row = strtok_r(buffer_text(&rows), "\n", &rest); row;
         row = strtok_r(NULL, "\n", &rest))
        buffer_printf(screen->out, "%*s%s\n", MARGIN, "", row);
    buffer_free(&rows);
}

/* Every package of Python and module of Rust may have a file of these names. */
static const char *telling_end(const char *path)
{
    const char *end = path_last_part(path);

    if (end > path && (strcmp(end, "__init__.py") == 0 || strcmp(end, "mod.rs") == 0))
        for (end--; end > path && end[-1] != '/';)
            end--;
    return end;
}

void screen_add_styled_place(struct table *table, const char *style, const char *file,
                             uint32_t line)
{
    if (*file && line)
        table_add(table, style, "%s:%u", telling_end(file), line);
    else
        table_add(table, style, "%s", telling_end(file));
}

void screen_add_place(struct table *table, const char *file, uint32_t line)
{
    screen_add_styled_place(table, table->terminal->dim, file, line);
}

void screen_add_chain(struct table *table, const char *const *names, size_t count)
{
    table_add(table, "", "%s", count && names[0] ? names[0] : "");
    for (size_t i = 1; i < count && names[i]; i++)
        table_append(table, " < ", names[i], "");
}

void screen_add_hotspot(struct table *table, const struct profile *profile,
                        const struct hotspot *row)
{
    const char *name = profile_text(profile, row->name);

    table_add(table, is_admission(name) ? table->terminal->yellow : "", "%s", name);
    table_append(table, " (inlined in ", profile_text(profile, row->host), ")");
    table_append(table, " < ", profile_text(profile, row->named_caller), "");
    table_append(table, ", mostly in ", profile_text(profile, row->inside), "");
}

static void add_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-=:,@%";
    const bool is_quoted = word[strspn(word, plain)] != '\0';
    struct buffer quoted = {0};

    buffer_printf(&quoted, "%s%s", is_quoted ? "'" : "", *word == '-' ? "./" : "");
    for (; *word; word++)
        if (*word == '\'')
            buffer_add_text(&quoted, "'\\''");
        else
            buffer_add_byte(&quoted, *word);
    buffer_add_text(&quoted, is_quoted ? "'" : "");
    text_add_terminal(out, buffer_text(&quoted));
    buffer_free(&quoted);
}

void screen_add_command(struct screen *screen, bool is_first, const char *command, const char *path)
{
    const struct terminal *terminal = screen->terminal;

    if (is_first)
        buffer_printf(screen->out, "%sNext%s    ", terminal->bold, terminal->reset);
    else
        buffer_add_text(screen->out, "     or ");
    buffer_printf(screen->out, "%s%s ", terminal->cyan, command);
    add_shell_word(screen->out, path);
    buffer_printf(screen->out, "%s\n", terminal->reset);
}

void screen_offer_page(struct screen *screen, const char *folder, const file_names *files)
{
    ARRAY_EACH (file, *files)
        if (text_ends_with(*file, "report.html")) {
            char *path = xasprintf("%s/%s", folder, *file);

            screen_add_command(screen, false, "xdg-open", path);
            free(path);
        }
}
