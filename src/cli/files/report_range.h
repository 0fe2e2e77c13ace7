/* `vigil report --from T --to T`. */
#ifndef VIGIL_CLI_FILES_REPORT_RANGE_H
#define VIGIL_CLI_FILES_REPORT_RANGE_H

#include "recording/range.h"

/* Either text may be NULL, for that end of the recording. Quits if one is no time, or if the
 * recording in `folder` holds nothing between them. */
struct range report_range_parse(const char *folder, const char *from, const char *to);

/* Creates the folder for the range's files: `chosen`, or else one inside `folder` that is named
 * for the range. Quits rather than return one that holds a run. The caller frees it. */
char *report_range_folder(const char *folder, const char *chosen, const struct range *range);

#endif
