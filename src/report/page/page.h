/* report.html: one file that needs no network.
 *
 * The page is the files of web/page, bundled, around one gzipped payload in base64. The payload is
 * summary.json, a NUL, a JSON object with the strings and source text, a NUL, and tables of varints
 * that web/page/model/data.mjs reads in the order in which page.c writes them. */
#ifndef VIGIL_REPORT_PAGE_PAGE_H
#define VIGIL_REPORT_PAGE_PAGE_H

#include "analysis/findings.h"

void page_write(const struct findings *findings, bool with_source, struct buffer *out);
/* The ranks side by side, and their merged profiles. */
struct job;
void page_write_job(const struct job *job, bool with_source, struct buffer *out);

#endif
