/* The profile of lost memory, from each process's latest scan. */
#ifndef VIGIL_PROFILE_LOAD_MEMORY_LOST_H
#define VIGIL_PROFILE_LOAD_MEMORY_LOST_H

#include "profile/load/loader.h"

/* A zeroed one is empty. */
struct lost_loader {
    ARRAY(struct process_scan) processes;
};

void lost_replay(struct loader *loader, struct lost_loader *lost, const struct record *record);
void lost_end(struct loader *loader, struct lost_loader *lost);

#endif
