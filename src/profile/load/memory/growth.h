/* Finds the code whose live heap grows steadily. */
#ifndef VIGIL_PROFILE_LOAD_MEMORY_GROWTH_H
#define VIGIL_PROFILE_LOAD_MEMORY_GROWTH_H

#include "profile/load/run.h"

/* A zeroed one is empty. */
struct growths {
    ARRAY(struct growth) list;
    struct map indexes; /* to index + 1 */
};

/* `process` and `finding` are indexes in the run. */
void growths_note(struct growths *growths, const struct run *run, size_t process, size_t finding,
                  const struct site_record *where, int64_t change, int64_t time);
/* Sets each finding's `growth`, and frees them. */
void growths_end(struct growths *growths, struct run *run);

#endif
