/* When Vigil itself runs out of memory or crashes, the command still runs and ends as it would. */
#ifndef VIGIL_CAPTURE_RESCUE_H
#define VIGIL_CAPTURE_RESCUE_H

#include "capture/launch.h"

#define STAND_BY_COMMAND "stand-by"

struct recorder;

/* From now on, a failure before the launch makes this process the command. One after it makes it
 * `vigil stand-by PID STATUS FOLDER`, where PID is 0 if the command has ended with that wait
 * status. The exec frees whatever the failure left behind, and tells the agents. The arguments must
 * last. */
void rescue_begin(const char *program, char *const *arguments, char *const *environment);
void rescue_follow(struct recorder *recorder, const char *folder);
/* The recorder is about to be freed, and the command has ended. */
void rescue_end(int status);

/* For `vigil stand-by`: passes signals on until the command ends, and returns its wait status. */
int rescue_wait_for(pid_t command);

#endif
