/* phases.txt, for benchstat. */
#include "report/text/summary.h"

void summary_benchmarks(const struct run *run, struct buffer *out)
{
    int64_t total = 0;

    ARRAY_EACH (phase, run->phases) {
        buffer_printf(out, "%s 1 %lld ns/op", run->phase_groups.items[phase->group].benchmark,
                      (long long)(phase->end - phase->start));
        if (run_has_heap(run))
            buffer_printf(out, "\t%lld B/op\t%lld allocs/op\t%lld live-B\t%lld peak-B",
                          (long long)phase->bytes, (long long)phase->objects,
                          (long long)phase->live, (long long)phase->peak);
        if (run->profiles[RUN_CPU])
            buffer_printf(out, "\t%lld cpu-ns/op", (long long)phase->cpu);
        if (run->profiles[RUN_GPU])
            buffer_printf(out, "\t%lld gpu-ns/op", (long long)phase->gpu);
        buffer_add_byte(out, '\n');
        total += phase->end - phase->start;
    }
    buffer_printf(out, "BenchmarkTotalTime 1 %lld ns/op\n", (long long)total);
}
