/* The part of a wall profile that can explain a change in elapsed time which CPU time does not. */
#ifndef VIGIL_ANALYSIS_COMPARE_WAIT_PROFILE_H
#define VIGIL_ANALYSIS_COMPARE_WAIT_PROFILE_H

#include "profile/load/run.h"

/* Each stack ends in a frame that names the wait, such as "[sleep] nanosleep < retry". The run must
 * have a wall profile, and the caller frees the result. */
struct profile *wait_profile(const struct run *run);

#endif
