#include "cli/session/services.h"

#include "cli/messages.h"
#include "gperftools/server/request_server.h"
#include "net/endpoint.h"

static void warn(const char *text)
{
    print_warning("%s", text);
}

bool services_open(struct services *services, const struct run_options *options,
                   const struct run_record *run, struct error *error)
{
    return (!options->listen || (services->endpoint = endpoint_open(options->listen, error))) &&
           (!options->push.url || (services->push = push_open(&options->push, run, warn, error)));
}

void services_start(struct services *services, const struct run_options *options,
                    struct recorder *recorder)
{
    const struct recorder_access access = recorder_share(recorder);
    /* Where it is not seen, a heap profile would be empty and mean nothing. */
    const unsigned profiles =
        options->capture.profiles & (access.sees_heap ? ~0U : ~(unsigned)PROFILE_HEAP);
    struct error error;

    services->requests = request_server_open(&access, &options->capture);
    if (services->endpoint &&
        !endpoint_start(services->endpoint, access.live_reader, profiles, access.root, &error))
        warn(error.text);
    else if (services->endpoint && !options->is_quiet)
        print_note("serving profiles at %s", endpoint_url(services->endpoint));
    if (services->push && !push_start(services->push, access.live_reader, profiles, &error))
        warn(error.text);
}

char *services_close(struct services *services)
{
    request_server_close(services->requests);
    if (services->endpoint)
        endpoint_close(services->endpoint);

    char *warning = services->push ? push_close(services->push) : NULL;

    *services = (struct services){0};
    return warning;
}
