/* A thin or doubtful profile explains itself. */
#ifndef VIGIL_ANALYSIS_DIAGNOSIS_H
#define VIGIL_ANALYSIS_DIAGNOSIS_H

#include "profile/load/run.h"

/* Adds to the run's warnings what can be told from the recording as a whole, each with its fix. */
void diagnose(struct run *run);

#endif
