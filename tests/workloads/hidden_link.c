/* Waits in `syscall`, which has no frame, from a function called by name and one by a pointer. */
#include "burn.h"

#include <sys/syscall.h>

static NAMED void by_name(void)
{
    syscall(SYS_nanosleep, &(struct timespec){0, 300 * MS}, NULL);
    KEEP_FRAME();
}

static NAMED void by_pointer(void)
{
    syscall(SYS_nanosleep, &(struct timespec){0, 200 * MS}, NULL);
    KEEP_FRAME();
}

static NAMED void driver(void (*volatile other)(void))
{
    by_name();
    other();
    KEEP_FRAME();
}

int main(void)
{
    driver(by_pointer);
    KEEP_FRAME();
    return 0;
}
