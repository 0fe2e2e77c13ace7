/* vigil_start and vigil_stop. */
#include "agent/agent.h"

#include "agent/api/private.h"
#include "agent/api/recorder_launch.h"
#include "agent/heap/heap.h"
#include "agent/loader/real.h"
#include "base/clock.h"
#include "wire/preload.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>
#include <vigil.h>

#define STOP_TIMEOUT (120 * SECOND)

/* Pids, not flags, so that a fork cannot inherit them. */
static _Atomic pid_t owner;    /* the process that started the recorder */
static _Atomic pid_t changing; /* the process in which a start or stop is under way */

static bool take_turn(int64_t deadline)
{
    const pid_t pid = getpid();

    while (atomic_exchange(&changing, pid) == pid) {
        if (clock_now() > deadline)
            return false;
        pause_for(MILLISECOND);
    }
    return true;
}

static int start(const char *folder, const char *options)
{
    const struct link *link = agent_link();
    struct handover answer;

    if (link && !session_is_alive(link->header))
        agent_leave(link);
    else if (link && link->header->is_on_demand)
        return complain("vigil_start cannot be used while the gperftools library is profiling", "",
                        EBUSY),
               -EBUSY;
    else if (link && owner != getpid())
        return 0;
    else if (link)
        return complain("vigil_start was called again before vigil_stop", "", EALREADY), -EALREADY;
    if (getauxval(AT_SECURE))
        return complain("a setuid or setgid program cannot be profiled", "", EPERM), -EPERM;

    const int fd = recorder_launch(folder, options, &answer);

    if (fd < 0)
        return answer.error == HANDOVER_NOT_WANTED ? 0 : -answer.error;

    struct shared_header *header = session_map_descriptor(fd);

    if (!header)
        return complain("the recorder is not of the same build as ", agent.path, EPROTO), -EPROTO;
    owner = getpid();
    agent.tracer = rights_read().tracer;
    agent.files_written = false;
    agent_join(header, &answer.session, false);
    return 0;
}

EXPORT int vigil_start(const char *dir, const char *options)
{
    int cancel_state = PTHREAD_CANCEL_ENABLE;
    KEEP_ERRNO();

    agent_initialize();
    if (!take_turn(clock_now() + STOP_TIMEOUT))
        return -EBUSY;
    REAL(pthread_setcancelstate)(PTHREAD_CANCEL_DISABLE, &cancel_state);

    const int result = start(dir, options);

    REAL(pthread_setcancelstate)(cancel_state, NULL);
    changing = 0;
    return result;
}

EXPORT int vigil_private_recorder(const char *options, struct request_key *key)
{
    if (options)
        agent_initialize();

    const struct link *link = agent_link();

    if (options && !(link && session_is_alive(link->header))) {
        if (!take_turn(clock_now() + STOP_TIMEOUT))
            return -EBUSY;

        const int result = start(NULL, options);

        owner = changing = 0;
        if (result)
            return result;
        link = agent_link();
    }
    if (!link || !session_is_alive(link->header))
        return -ESRCH;
    *key = link->header->request_key;
    return 0;
}

EXPORT bool vigil_private_sample_heap(bool is_on)
{
    struct link *link = (struct link *)agent_link();

    if (link && link->header->is_on_demand) {
        link->heap_on = is_on;
        heap_prepare(link);
        modules_send(is_on);
    }
    return heap_allocator_sight() != ALLOCATOR_AHEAD_OF_AGENT;
}

static int stop(enum message_type request, int64_t deadline)
{
    const struct link *link = agent_link();
    struct outgoing outgoing;

    gpu_flush_plugins(false);
    if (message_begin(request, sizeof(struct message), 0, WAIT_IF_FULL, &outgoing)) {
        message_finish(&outgoing);
        session_ring_doorbell(outgoing.link->header);
    }
    while (link && session_is_alive(link->header) && !link->header->outlives_owner &&
           clock_now() < deadline)
        pause_for(MILLISECOND);
    owner = 0;
    if (link && link->header->outlives_owner)
        return 0;
    agent_leave(link);
    if (agent.files_written)
        return 0;

    const int error = clock_now() < deadline ? EIO : ETIMEDOUT;

    complain("the recorder did not write its files; `vigil report DIR` makes them", "", error);
    return -error;
}

/* In a sandbox that has silenced the agent, the recorder finishes by itself. */
static bool is_owner(void)
{
    return owner && owner == SYSTEM_CALL(GETPID);
}

static int stop_in_turn(enum message_type request)
{
    const int64_t deadline = clock_now() + STOP_TIMEOUT;
    KEEP_ERRNO();

    if (!is_owner()) {
        vigil_phase(NULL);
        return 0;
    }
    if (!take_turn(deadline))
        return -ETIMEDOUT;

    const int result = owner == getpid() ? stop(request, deadline) : 0;

    changing = 0;
    return result;
}

EXPORT int vigil_stop(void)
{
    return stop_in_turn(MESSAGE_STOP);
}

void library_stop_at_exit(void)
{
    if (is_owner())
        stop_in_turn(MESSAGE_STOP_AT_EXIT);
}

void library_start_from_environment(void)
{
    const char *options = getauxval(AT_SECURE) ? NULL : environment_value(environ, "VIGIL_OPTIONS");
    char session[SESSION_TEXT_SIZE];

    if (!options)
        return;
    vigil_start(NULL, options);

    session_name_print(&agent.session, session);
    /* Or a shell from `system`, which passes no exec wrapper, would start a recorder of its own. */
    if (agent_link())
        environment_set(SESSION_VARIABLE, NULL, session);
}
