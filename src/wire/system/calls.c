#include "wire/system/calls.h"

#include "arch/primitives.h"
#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define PATTERN(name, kernel_name, ...) [CALL_##name] = {SYS_##kernel_name, {__VA_ARGS__}},
const struct call_pattern call_patterns[CALL_COUNT] = {SYSTEM_CALLS(PATTERN)};

_Atomic call_set forbidden_calls;

long system_call(enum system_call call, const long arguments[6])
{
    return calls_are_allowed((call_set)1 << call)
               ? machine_system_call(call_patterns[call].number, arguments)
               : -EPERM;
}

void pause_for(int64_t nanoseconds)
{
    const struct timespec time = timespec_of(nanoseconds);

    SYSTEM_CALL(SLEEP, &time);
}
