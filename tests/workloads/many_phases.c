/* many_phases N: marks N phases, each with a name of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <vigil.h>

int main(int argc, char **argv)
{
    const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    char name[32];

    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof name, "item%ld", i);
        vigil_phase(name);
    }
    return 0;
}
