/* What the agent does when a process changes its rights. */
#ifndef VIGIL_AGENT_RIGHTS_RIGHTS_H
#define VIGIL_AGENT_RIGHTS_RIGHTS_H

#include "agent/agent.h"

#include <linux/filter.h>

#pragma GCC visibility push(hidden)

/* separation.c: a process whose rights change moves to a shared memory of its own, or leaves. */

void separation_begin(bool is_alone);
/* For a change that may cut the way to the recorder. */
void separate_before_change(void);
/* For one that often changes nothing. */
void separate_if_changed(void);
void separate_future_children(void);

/* Around every kind of fork, with clone's flags. */
struct shared_header *separation_before_fork(uint64_t flags);
void separation_after_fork(struct shared_header *childs, uint64_t flags, bool is_child);

/* sandbox.c */

/* Takes over what is known of the filters that this program has inherited. */
void sandbox_inherit(const struct session_name *session, unsigned filters);

/* What the agent had before a filter, for when the kernel refuses that. */
struct unconfined {
    const struct link *link;
    call_set forbidden;
    bool had_timers;
};

/* Call it just before the filter takes effect. NULL is strict mode. */
struct unconfined sandbox_prepare(const struct sock_fprog *filter);
void sandbox_undo(const struct unconfined *before);

/* Tells the recorder what the agent will go on doing here. */
void sandbox_report(enum confinement confinement, call_set forbidden);
/* The number of filters under which a ptrace stop is known to be harmless. */
uint32_t sandbox_traceable_filters(call_set forbidden);

#pragma GCC visibility pop

#endif
