/* Works out what a seccomp filter would do to the calls of wire/system/calls.h. */
#ifndef VIGIL_WIRE_SYSTEM_SECCOMP_FILTER_H
#define VIGIL_WIRE_SYSTEM_SECCOMP_FILTER_H

#include "wire/system/calls.h"

#include <linux/filter.h>

/* A call is in several sets if its fate hangs on an argument that varies. */
struct filter_verdict {
    call_set may_pass, may_fail;
    call_set may_harm; /* It could kill, trap, or be referred to another process. */
};

/* Any instructions will do: what cannot be followed counts as every fate. */
__attribute__((visibility("hidden"))) struct filter_verdict
seccomp_filter_judge(const struct sock_fprog *filter);

#endif
