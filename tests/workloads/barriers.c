/* Of two OpenMP threads, the second works for 400 ms and the first for 100. */
#include "burn.h"

int main(void)
{
    for (int round = 0; round < 10; round++) {
#pragma omp parallel for num_threads(2) schedule(static)
        for (int i = 0; i < 2; i++)
            burn((i ? 40 : 10) * MS);
    }
}
