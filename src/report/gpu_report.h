/* The GPU's part of a run's reports. */
#ifndef VIGIL_REPORT_GPU_REPORT_H
#define VIGIL_REPORT_GPU_REPORT_H

#include "base/text/json.h"
#include "report/text/screen.h"

#define GPU_CSV_NAME "gpuprofile.csv"

/* gpu_csv.c. A row for each operation, in bounded memory. Leaves errno on failure. */
bool gpu_csv_write(const struct run *run, int fd);

/* summary_gpu.c */
void screen_add_gpu(struct screen *screen);
void json_add_gpu(struct json *json, const struct run *run);

#endif
