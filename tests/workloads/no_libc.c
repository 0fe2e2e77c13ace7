/* A program with a loader and no library, as Go's position-independent ones are. It exits with 7.
 */
#include <sys/syscall.h>

void _start(void); /* NOLINT(bugprone-reserved-identifier) */

void _start(void) /* NOLINT(bugprone-reserved-identifier) */
{
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(7));
}
