#include "symbols/elf/guard.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local volatile unsigned depth, faults;
static struct sigaction previous;
static uintptr_t page_size;

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    const int saved_errno = errno;
    void *page = (void *)((uintptr_t)info->si_addr & -page_size);

    (void)context;
    if (depth && info->si_code == BUS_ADRERR &&
        mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) != MAP_FAILED) {
        faults++;
    } else {
        sigaction(number, &previous, NULL);
        raise(number);
    }
    errno = saved_errno;
}

void guard_install(void)
{
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    struct sigaction current;

    if (sigaction(SIGBUS, NULL, &current) != 0 || current.sa_sigaction == on_bus_error)
        return;
    page_size = (uintptr_t)getpagesize();
    sigaction(SIGBUS, &action, &previous);
}

unsigned guard_enter(void)
{
    depth++;
    return faults;
}

bool guard_leave(unsigned token)
{
    depth--;
    return faults == token;
}
