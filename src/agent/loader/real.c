#include "agent/loader/real.h"

#include "agent/loader/lookup.h"

#include <errno.h>

struct real real;

void real_find(void)
{
#define NAME(name) #name,
    static const char *const names[] = {REAL_FUNCTIONS(NAME)};

    if (real.found)
        return;

    void *found[sizeof names / sizeof *names] = {0}, **next = found;

    lookup_all_next(names, found, sizeof names / sizeof *names);
#define TAKE(name) real.name = (__typeof__(real.name))*next++;
    REAL_FUNCTIONS(TAKE)
    real.old_pthread_kill = lookup_next_oldest("pthread_kill");
    real.found = true;
}

static long missing_function(void)
{
    errno = ENOSYS;
    return -1;
}

void *real_find_late(void *entry, const char *name)
{
    void *found = lookup_next(name);

    if (found)
        __atomic_store_n((void **)entry, found, __ATOMIC_RELAXED);
    return found ? found : (void *)missing_function;
}
