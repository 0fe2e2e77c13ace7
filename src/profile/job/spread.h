/* How an amount is spread over the ranks of a job, in constant space. */
#ifndef VIGIL_PROFILE_JOB_SPREAD_H
#define VIGIL_PROFILE_JOB_SPREAD_H

#include <stddef.h>
#include <stdint.h>

/* Start with a zeroed one. A member is an index among the ranks; ties go to the first. */
struct spread {
    int64_t least, most;
    double sum;
    uint32_t least_member, most_member;
    uint32_t count; /* of members so far */
};

/* Members must ascend, and those that are skipped count as 0. */
void spread_add(struct spread *spread, size_t member, int64_t value);
/* Counts the rest of `count` members as 0. */
void spread_finish(struct spread *spread, size_t count);

int64_t spread_mean(const struct spread *spread);
/* Most less mean: what an even spread would save the slowest rank. */
int64_t spread_excess(const struct spread *spread);

#endif
