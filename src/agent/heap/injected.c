/* The way in for `vigil attach --inject`, which has one of the program's threads call it. */
#include "agent/heap/heap.h"
#include "agent/rights/rights.h"

EXPORT void vigil_private_inject(const char *session_text);

void vigil_private_inject(const char *session_text)
{
    static _Atomic uint32_t joining; /* a pid, so that a fork cannot inherit it */
    const uint32_t pid = (uint32_t)SYSTEM_CALL(GETPID);
    struct session_name session;
    KEEP_ERRNO();

    if (!session_name_parse(session_text, &session) || checker_is_present() ||
        atomic_exchange(&joining, pid) == pid)
        return;

    const struct link *link = agent_link();

    if (link && !session_is_alive(link->header))
        agent_leave(link);

    struct shared_header *header = agent_link() ? NULL : session_map_own(&session);

    if (header) {
        allocator.is_injected =
            heap_allocator_sight() == ALLOCATOR_AHEAD_OF_AGENT || allocator.is_injected;
        allocator.uncounted = HEAP_UNMEASURED;
        agent_join(header, &session, true);
    }
    joining = 0;
}
