/* Where timers end, the agent has the recorder start perf first, so that no time goes unsampled. */
#ifndef VIGIL_AGENT_SAMPLING_PERF_REQUEST_H
#define VIGIL_AGENT_SAMPLING_PERF_REQUEST_H

#include "wire/messages.h"

/* Waits a bounded time for the answer. Safe after vfork, and without thread-local storage. */
__attribute__((visibility("hidden"))) void perf_ask(enum perf_need need);

#endif
