/* The pieces from which the summary's sections are put together. */
#ifndef VIGIL_REPORT_TEXT_SCREEN_H
#define VIGIL_REPORT_TEXT_SCREEN_H

#include "report/text/summary.h"
#include "report/text/table.h"

struct screen {
    const struct findings *findings;
    const struct run *run;
    const struct terminal *terminal;
    struct buffer *out;
    /* Private. */
    struct terminal indented;
    struct table table;
};

/* A paragraph with its heading in the margin. The text may hold any bytes, and is wrapped. */
__attribute__((format(printf, 4, 5))) void screen_say(struct screen *screen, const char *style,
                                                      const char *heading, const char *format, ...);

#define screen_open(screen, ...) screen_say(screen, (screen)->terminal->bold, __VA_ARGS__)
#define screen_continue(screen, ...) screen_say(screen, "", "", __VA_ARGS__)

/* At most `rows` paragraphs. */
void screen_add_warnings(struct screen *screen, size_t rows);

/* A line to paste: the command, and the path quoted for a shell. */
void screen_add_command(struct screen *screen, bool is_first, const char *command,
                        const char *path);
/* Likewise, the command that opens the page, if that is among the files. */
void screen_offer_page(struct screen *screen, const char *folder, const file_names *files);

/* A table that is indented like a paragraph, and always fits the width. One at a time. */
struct table *screen_begin_table(struct screen *screen, const char *layout);
void screen_end_table(struct screen *screen);

/* A cell with file:line, or an empty one. */
void screen_add_place(struct table *table, const char *file, uint32_t line);
void screen_add_styled_place(struct table *table, const char *style, const char *file,
                             uint32_t line);
/* A cell with "callee < caller < ...", each name shortened on its own. The list ends at NULL or "".
 */
void screen_add_chain(struct table *table, const char *const *names, size_t count);
/* A cell with a function's name, and what helps to place it. */
void screen_add_hotspot(struct table *table, const struct profile *profile,
                        const struct hotspot *row);

/* summary_wall.c, summary_heap.c */
void screen_add_wall(struct screen *screen);
void screen_add_heap(struct screen *screen);
void screen_add_collections(struct screen *screen);
void screen_add_events(struct screen *screen);
/* summary_causes.c */
void screen_add_deadlocks(struct screen *screen);
void screen_add_causes(struct screen *screen);

#endif
