// Pairs of functions with one name. The first of each spends 100 ms and the second 200; with an
// argument only the first overload runs. The file is compiled twice, once with SECOND_FILE.
#include "burn.h"

void in_second_file();

#ifdef SECOND_FILE
#line 1 "second.cc"
static NAMED void process()
{
    burn(200 * MS);
}

void in_second_file()
{
    process();
    KEEP_FRAME();
}
#else
static NAMED void process()
{
    burn(100 * MS);
}

NAMED void convert(int)
{
    burn(100 * MS);
}

NAMED void convert(double)
{
    burn(200 * MS);
}

template <typename Function> static inline __attribute__((always_inline)) void call(Function body)
{
    body();
}

int main(int argc, char **)
{
    convert(1);
    if (argc > 1)
        return 0;
    convert(1.0);
    process();
    in_second_file();
    call([]() __attribute__((always_inline)) { burn(100 * MS); });
    call([]() __attribute__((always_inline)) { burn(200 * MS); });
}
#endif
