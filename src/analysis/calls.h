/* Who calls whom, by function name. A stack adds to a call once, however deep the recursion, and a
 * function's calls to itself are left out. */
#ifndef VIGIL_ANALYSIS_CALLS_H
#define VIGIL_ANALYSIS_CALLS_H

#include "profile/profile.h"

struct call {
    string_id caller, callee;
    int64_t value;
    bool direct;                  /* in some stack, no function came between the two */
    bool inlined;                 /* in every stack */
    string_id through;            /* from calls_find_own_callers(): the direct caller, or 0 */
    const struct sample *counted; /* private */
};

typedef ARRAY(struct call) call_list;

/* Sorted by value, the largest first. `kept`, indexed by name, may be NULL; with it, calls pass
 * over the functions that are not kept. */
void calls_find(const struct profile *profile, size_t column, const bool *kept, call_list *calls);
/* Likewise, but each function's caller is the nearest of the user's own, where a stack has one. */
void calls_find_own_callers(const struct profile *profile, size_t column, call_list *calls);

#endif
