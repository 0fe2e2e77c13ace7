/* Aligned columns for a terminal. Any bytes in a cell stay text. */
#ifndef VIGIL_REPORT_TEXT_TABLE_H
#define VIGIL_REPORT_TEXT_TABLE_H

#include "base/arena.h"
#include "base/array.h"
#include "base/buffer.h"
#include "report/text/terminal.h"

enum { TABLE_MAX_COLUMNS = 12 };

struct cell {
    const char *text, *style;
    /* Names that follow, for which the first leaves what room it can. */
    struct cell *next;
    const char *before, *after;
};

/* Set the first two, and zero the rest. */
struct table {
    const struct terminal *terminal;
    /* A letter for each column: r and l are aligned right and left, s is r set close to the column
     * before; n holds names and p paths, which are shortened to fit. At most one n and one p. */
    const char *layout;
    ARRAY(struct cell) cells;
    struct arena arena;
};

/* Adds the next cell, row by row. `style` is one of the terminal's codes, or "". */
__attribute__((format(printf, 3, 4))) void table_add(struct table *table, const char *style,
                                                     const char *format, ...);
/* Adds two cells: an amount in a pprof unit, and its share of the whole. */
void table_add_share(struct table *table, int64_t value, const char *unit, int64_t whole);

/* Adds a name to the last cell, which is in the column of names, between two fixed texts. It is
 * left out if it is "" or there is no room. */
void table_append(struct table *table, const char *before, const char *name, const char *after);
/* Adds a row with the first of `headings` in the first column, and so on. */
void table_add_headings(struct table *table, const char *const *headings);
/* Adds the table to `out`, and frees it. Names stay whole where no width was asked for, so that
 * they can be searched and pasted. */
void table_finish(struct table *table, struct buffer *out);

#endif
