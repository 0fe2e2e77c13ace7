/* Whatever takes profiles from a recording while it runs: --listen, --push and the gperftools
 * library's requests. */
#ifndef VIGIL_CLI_SESSION_SERVICES_H
#define VIGIL_CLI_SESSION_SERVICES_H

#include "cli/session/run_options.h"

/* A zeroed one has none. */
struct services {
    struct endpoint *endpoint;
    struct push *push;
    struct request_server *requests;
};

/* After recorder_new, and before the program starts. Leaves errno on failure. */
bool services_open(struct services *services, const struct run_options *options,
                   const struct run_record *run, struct error *error);
/* Just before recorder_run. A failure costs a warning. */
void services_start(struct services *services, const struct run_options *options,
                    struct recorder *recorder);
/* If they were started, after recorder_finish. Returns a warning for the summary, which the caller
 * frees; or NULL. */
char *services_close(struct services *services);

#endif
