/* Functions of one name get marks that tell them apart, but only in a run that met several:
 * `convert(int)`, `process (parse.c)`. So the same function may be spelled with and without. */
#ifndef VIGIL_PROFILE_LOAD_NAMESAKES_H
#define VIGIL_PROFILE_LOAD_NAMESAKES_H

#include "base/intern.h"
#include "profile/profile.h"
#include "recording/record.h"

/* Changes the names of those that need it. The new ones live in `arena`. It reorders the list. */
void namesakes_mark(struct function_record **functions, size_t count, struct arena *arena);

/* The length of a name without its parameters, and any marks that follow in parentheses. */
size_t name_unmarked_length(const char *name);
/* For a sum of profiles: a function that has a mark in one of them gets it in all. */
void namesakes_unify(struct profile *sum);
/* Adds the unmarked names whose marks would not pair the functions of the two profiles. */
void namesakes_find_unpaired(const struct profile *a, const struct profile *b,
                             struct intern_table *unpaired);

#endif
