/* A library whose `spin` burns 10 ms in a function called NAME. */
#include "burn.h"

#ifndef NAME
#define NAME unnamed
#endif

static NAMED void NAME(void)
{
    burn(10 * MS);
}

void spin(void);

void spin(void)
{
    NAME();
    KEEP_FRAME();
}
