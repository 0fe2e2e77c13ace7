/* A comparison as text, Markdown, JSON and a page. */
#ifndef VIGIL_REPORT_COMPARE_FORMS_H
#define VIGIL_REPORT_COMPARE_FORMS_H

#include "analysis/compare/comparison.h"
#include "base/buffer.h"
#include "report/text/terminal.h"

/* `rows` is the most to show of a comparison of profiles. One of commands shows its causes. */
void comparison_text(const struct comparison *comparison, size_t rows,
                     const struct terminal *terminal, struct buffer *out);
void comparison_markdown(const struct comparison *comparison, size_t rows, struct buffer *out);
void comparison_json(const struct comparison *comparison, size_t rows, struct buffer *out);
void comparison_page(const struct comparison *comparison, bool with_source, struct buffer *out);

#endif
