/* The summary of a run, for people and for scripts. */
#ifndef VIGIL_REPORT_TEXT_SUMMARY_H
#define VIGIL_REPORT_TEXT_SUMMARY_H

#include "analysis/findings.h"
#include "report/text/terminal.h"

typedef ARRAY(const char *) file_names;

/* One screen. `files` are the names of those written in `folder`. */
void summary_text(const struct findings *findings, const char *folder, const file_names *files,
                  const struct terminal *terminal, struct buffer *out);

void summary_json(const struct findings *findings, const file_names *files, struct buffer *out);

/* phases.txt: Go's benchmark format. */
void summary_benchmarks(const struct run *run, struct buffer *out);

#endif
