/* marks: 200,000 phase markers and nothing else. Prints nanoseconds per marker. */
#include "burn.h"

#include <vigil.h>

enum { MARKERS = 200000 };

int main(void)
{
    const int64_t start = clock_ns(CLOCK_MONOTONIC);

    for (int i = 0; i < MARKERS; i++)
        vigil_phase(i % 2 ? "odd" : "even");
    printf("%.2f\n", (double)(clock_ns(CLOCK_MONOTONIC) - start) / MARKERS);
    return 0;
}
