/* Starts the command as it would have started alone, but for the agent's two variables. */
#ifndef VIGIL_CAPTURE_LAUNCH_H
#define VIGIL_CAPTURE_LAUNCH_H

#include "capture/capture.h"
#include "capture/signal_forwarding.h"
#include "capture/tasks/proc.h"

#include <sys/resource.h>

/* What Vigil changes for itself, as it was before. */
struct inheritance {
    struct rlimit files, file_size, locked_memory, address_space;
    pid_list descriptors;
};

/* Call it before opening anything. */
void inheritance_take(struct inheritance *inheritance);

/* Just before the exec of the command. */
void inheritance_restore(const struct inheritance *inheritance,
                         const struct forwarding *forwarding);

struct launch {
    const char *program;
    char *const *arguments, *const *environment;
    pid_t pid;
    int socket;
};

/* Forks the command's process, which waits for launch_release. */
bool launch_prepare(struct launch *launch, struct capture *capture,
                    const struct forwarding *forwarding, const struct inheritance *inheritance,
                    struct error *error);
/* Returns 0 after the exec, or its errno. Vigil then lets go of the descriptors that it passed on.
 */
int launch_release(struct launch *launch, struct inheritance *inheritance);
void launch_abandon(struct launch *launch);

/* The file to execute for another Vigil. A signal handler may call it. */
const char *own_command(void);
/* The agent that belongs to this build, to be freed; or NULL, with the reason. */
char *find_agent(struct error *error);

#endif
