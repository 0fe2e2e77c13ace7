/* CPython, if the program has one. */
#ifndef VIGIL_AGENT_PYTHON_PYTHON_H
#define VIGIL_AGENT_PYTHON_PYTHON_H

#include "agent/agent.h"

#pragma GCC visibility push(hidden)

/* frames.c */
bool python_is_known(void);
/* Whenever modules have been loaded. `is_new_session` if the recorder has heard nothing yet. */
void python_find(bool is_new_session);
/* Just before the message with the stack that has this `sp`. Async-signal-safe. */
void python_send_frames(uintptr_t sp, bool is_of_timer, enum patience patience);

/* objects.c */
void python_count_heap(bool by_object);
/* True while it maps an arena, which is heap and no mapping of the program's own. */
extern __thread bool python_is_mapping;

#pragma GCC visibility pop

#endif
