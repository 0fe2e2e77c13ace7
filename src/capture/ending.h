/* When a recording is over, given that the command's descendants may outlive it. */
#ifndef VIGIL_CAPTURE_ENDING_H
#define VIGIL_CAPTURE_ENDING_H

#include "capture/supervisor.h"

bool ending_has_come(struct recorder *recorder);
/* What runs as the command ends may be about to exit too, or to fork a daemon. */
void ending_let_descendants_settle(struct recorder *recorder);
/* Adds their CPU time to the command's, and warns that they live on. */
void ending_account_for_survivors(struct recorder *recorder);

#endif
