/* vigil phase. */
#include "base/clock.h"
#include "capture/tasks/phase_socket.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "wire/handover.h"
#include "wire/messages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_WAIT (3 * SECOND)

static void send_marker(struct shared_header *header, const char *name)
{
    const struct ring ring = shared_ring(header, header->cell_bits);
    const size_t size = strnlen(name, MESSAGE_MAX_NAME);
    const int64_t deadline = clock_now() + LONGEST_WAIT;
    struct phase_message *message;
    struct ring_claim claim;

    while (!(message = ring_claim(&ring, sizeof *message + size, 0, &claim))) {
        if (clock_now() > deadline || !session_is_alive(header))
            return;
        session_ring_doorbell(header);
        usleep(1000);
    }
    *message = (struct phase_message){{MESSAGE_PHASE, .tail = (uint32_t)size, .time = clock_now()},
                                      shared_allocation_totals(header)};
    memcpy(message + 1, name, size);
    ring_commit(&claim);
}

static int phase(int argc, char **argv)
{
    const int first = argc > 1 && strcmp(argv[1], "--") == 0 ? 2 : 1;
    const char *text = getenv(SESSION_VARIABLE);
    struct session_name session;
    struct shared_header *header;

    if (argc - first > 1)
        quit("phase takes one name; put quotes around a name with spaces");
    if (text && session_name_parse(text, &session) &&
        ((header = session_map_first(&session, rights_read())) ||
         (header = session_map_own(&session)))) {
        send_marker(header, first < argc ? argv[first] : "");
        phase_socket_wait_for((pid_t)session.pid);
    }
    return 0;
}

const struct command phase_command = {
    "phase",
    phase,
    .summary = "begin a phase, from a script under `vigil run`",
    .usage = {"[NAME]"},
    .about = "Ends the current phase and begins one called NAME, for every process of the run. "
             "With no NAME it begins none. Outside `vigil run` it does nothing, so a script can "
             "keep its markers.",
    .examples = {"vigil run -- sh -c 'vigil phase build; make; vigil phase test; make test'"},
};
