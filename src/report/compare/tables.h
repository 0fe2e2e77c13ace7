/* The tables of a comparison, for a terminal or for Markdown. The first row has the headings. */
#ifndef VIGIL_REPORT_COMPARE_TABLES_H
#define VIGIL_REPORT_COMPARE_TABLES_H

#include "analysis/compare/comparison.h"
#include "report/text/table.h"

/* Each takes a table that has only its terminal. */
void tabulate_measures(const struct comparison *comparison, struct table *table);
void tabulate_causes(const struct breakdown *breakdown, struct table *table);
/* Returns how many rows differ, of which it takes the first `most`. */
size_t tabulate_rows(const struct diff *diff, size_t most, struct table *table);

/* Whether a change in it is marked ~. */
bool table_has_noise(const struct table *table);
const char *change_style(const struct terminal *terminal, bool is_real, double growth);

#endif
