/* Files are read through memory maps, and reading a page that was cut from its file raises
 * SIGBUS. Between guard_enter and guard_leave such a page reads as zeros instead. A thread that
 * reads modules must not block SIGBUS. */
#ifndef VIGIL_SYMBOLS_ELF_GUARD_H
#define VIGIL_SYMBOLS_ELF_GUARD_H

#include <stdbool.h>

/* Sets the handler, unless it is set. Other faults go to the handler that was there before. */
void guard_install(void);

/* They nest. guard_leave takes what guard_enter gave, and tells whether all pages were there. */
unsigned guard_enter(void);
bool guard_leave(unsigned token);

#endif
