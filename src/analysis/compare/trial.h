/* The runs of two commands, gathered pair by pair until they make a comparison. */
#ifndef VIGIL_ANALYSIS_COMPARE_TRIAL_H
#define VIGIL_ANALYSIS_COMPARE_TRIAL_H

#include "analysis/compare/comparison.h"
#include "profile/load/run.h"

/* The measures in order, and the breakdown that goes with each. */
enum trial_measure { TRIAL_ELAPSED, TRIAL_CPU, TRIAL_PEAK, TRIAL_ALLOCATIONS, TRIAL_MEASURES };

struct trial {
    struct comparison comparison;
    /* Private. */
    run_profiles profiles[TRIAL_MEASURES][SIDES];
};

/* TRIAL_MEASURES if no measure has this key. */
enum trial_measure trial_measure_named(const char *key);

/* Adds the measures to a comparison that has its limit. */
void trial_begin(struct trial *trial);
/* Keeps what it needs of the runs, which must have CPU, wall and heap profiles. */
void trial_add_pair(struct trial *trial, struct run *const runs[SIDES]);
/* Whether a look is due, and the answer is clear at it. If so, sets the comparison's error. */
bool trial_is_clear(struct trial *trial);
/* After two pairs or more, and with the comparison's error set. */
bool trial_conclude(struct trial *trial, struct error *error);
void trial_free(struct trial *trial);

#endif
