/* Version 0.1.0 kept no ledger, so its files are known by their content. */
#ifndef VIGIL_REPORT_RELEASED_FILES_H
#define VIGIL_REPORT_RELEASED_FILES_H

#include <stdbool.h>

/* Whether it has both a name that version gave, and the content that went with it. */
bool is_released_file(const char *folder, const char *name);

#endif
