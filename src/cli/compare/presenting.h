/* What `vigil diff` and `vigil compare` share. On any trouble these exit with EXIT_TROUBLE. */
#ifndef VIGIL_CLI_COMPARE_PRESENTING_H
#define VIGIL_CLI_COMPARE_PRESENTING_H

#include "analysis/compare/comparison.h"
#include "base/buffer.h"

enum form { FORM_TEXT, FORM_JSON, FORM_MARKDOWN };

void take_form(enum form *form, enum form chosen);
/* The argument of --fail-over. */
void take_limit(struct comparison *comparison, const char *text);
bool is_page_name(const char *path);

/* On standard output. */
void print_comparison(const struct comparison *comparison, enum form form, size_t rows);
/* The flame graph of the first breakdown. */
void draw_change(const struct comparison *comparison, struct buffer *svg);
int exit_status_of(const struct comparison *comparison);

#endif
