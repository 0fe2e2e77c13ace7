/* Stacks pass through the shared memory, so a process must not keep one that others write to once
 * its rights differ from theirs. */
#include "agent/rights/rights.h"

#include "agent/sampling/perf_request.h"
#include "wire/system/rights.h"

#include <sched.h>

#define NEW_NAMESPACES                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

enum { LONGEST_TURN_MS = 4000 };

/* No other process has the memory. One that changes its user for every request then moves once. */
static _Atomic bool is_alone;
static bool children_differ;
static _Atomic uint64_t known_rights; /* 0 if they may have changed */
static _Atomic uint32_t moving;       /* the image in which a thread is doing so */

void separation_begin(bool starts_alone)
{
    is_alone = starts_alone;
    known_rights = starts_alone ? 0 : agent.session.rights;
}

static void move_or_leave(struct shared_header *header)
{
    if (header) {
        agent_move(header);
        is_alone = true;
    } else {
        sandbox_report(CONFINED_OUT_OF_REACH, forbidden_calls);
        perf_ask(PERF_FOR_PROCESS);
        agent_leave(agent_link());
    }
}

/* Returns the image. A vfork child has all of its parent's memory anyway, until it execs. */
static uint32_t shares_memory(void)
{
    const struct link *link = agent_link();
    const uint32_t image = link && thread_has_storage() ? agent_image(link) : 0;

    return is_alone || agent_is_borrowed() ? 0 : image;
}

void separate_before_change(void)
{
    const uint32_t image = shares_memory();

    known_rights = 0;
    if (!image)
        return;

    KEEP_ERRNO();

    for (int waited = 0; atomic_exchange(&moving, image) == image; waited++) {
        if (waited == LONGEST_TURN_MS)
            return;
        pause_for(MILLISECOND);
    }
    if (shares_memory())
        move_or_leave(session_map_own(&agent.session));
    moving = 0;
}

void separate_if_changed(void)
{
    if (!known_rights || !shares_memory() || rights_fingerprint(rights_read()) != known_rights)
        separate_before_change();
}

void separate_future_children(void)
{
    children_differ = true;
}

static bool gives_other_rights(uint64_t flags)
{
    return children_differ || (flags & NEW_NAMESPACES);
}

/* From its own namespaces, the child might not reach the recorder. */
struct shared_header *separation_before_fork(uint64_t flags)
{
    if (gives_other_rights(flags))
        return agent_link() ? session_map_own(&agent.session) : NULL;
    if (is_alone)
        is_alone = false;
    return NULL;
}

void separation_after_fork(struct shared_header *childs, uint64_t flags, bool is_child)
{
    if (!is_child && childs)
        SYSTEM_CALL(UNMAP, childs, shared_size(childs->cell_bits));
    if (!is_child || !gives_other_rights(flags) || !agent_link())
        return;
    children_differ = false;
    known_rights = 0;
    move_or_leave(childs);
}
