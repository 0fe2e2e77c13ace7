/* future: exports what CPython does, with a version that does not exist, and burns 100 ms. */
#include "../burn.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these are its names. */
const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy";

const char *Py_GetVersion(void);
void _PyEval_EvalFrameDefault(void);

const char *Py_GetVersion(void)
{
    return "3.99";
}

NAMED void _PyEval_EvalFrameDefault(void)
{
    burn(100 * MS);
    KEEP_FRAME();
}

int main(void)
{
    _PyEval_EvalFrameDefault();
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
