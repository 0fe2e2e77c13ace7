/* A library whose `spin` burns 12 ms in a function called NAME: whole ticks, in any phase. */
#include "burn.h"

#ifndef NAME
#define NAME unnamed
#endif

static NAMED void NAME(void)
{
    burn(12 * MS);
}

void spin(void);

void spin(void)
{
    NAME();
    KEEP_FRAME();
}
