/* Sets of ranks as people type and read them: 0,4-7,64-1023:64. */
#ifndef VIGIL_PROFILE_JOB_RANK_LIST_H
#define VIGIL_PROFILE_JOB_RANK_LIST_H

#include "base/array.h"
#include "base/buffer.h"

/* Ranks are numbered below this. */
enum { RANK_LIMIT = 1 << 20 };

typedef ARRAY(int) rank_array;

/* In these, NULL and "" stand for every rank. */
bool rank_list_is_valid(const char *list);
bool rank_list_has(const char *list, int rank);
int rank_list_first(const char *list);

/* Adds ascending ranks as "rank 3" or "ranks 0-2, 7". A long list ends in "and 12 more". */
void rank_array_describe(const rank_array *ranks, struct buffer *out);

/* The N of each FOLDER/rank-N that has a recording, in ascending order. */
rank_array ranks_in_folder(const char *folder);

#endif
