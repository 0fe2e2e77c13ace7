/* The keys of summary.json that say where threads waited, and for whom. */
#ifndef VIGIL_REPORT_EXPORT_WAITING_JSON_H
#define VIGIL_REPORT_EXPORT_WAITING_JSON_H

#include "analysis/findings.h"
#include "base/text/json.h"

void json_add_waiting(struct json *json, const struct findings *findings);
/* "file" and "line" */
void json_add_place(struct json *json, const char *file, uint32_t line);

#endif
