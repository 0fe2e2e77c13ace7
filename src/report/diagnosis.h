/* A thin or doubtful profile explains itself. */
#ifndef VIGIL_REPORT_DIAGNOSIS_H
#define VIGIL_REPORT_DIAGNOSIS_H

#include "profile/run.h"

/* Adds to the run's warnings what can be told from the recording as a whole, each with its fix. */
void diagnose(struct run *run);

#endif
