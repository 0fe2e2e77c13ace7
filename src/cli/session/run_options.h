/* The options that `vigil run`, `vigil attach` and vigil_start share. */
#ifndef VIGIL_CLI_SESSION_RUN_OPTIONS_H
#define VIGIL_CLI_SESSION_RUN_OPTIONS_H

#include "capture/recorder.h"
#include "net/push.h"

struct run_options {
    struct capture_options capture;
    const char *folder; /* NULL for the default */
    const char *ranks;  /* NULL for all */
    const char *listen; /* NULL for no endpoint */
    struct push_options push;
    bool is_quiet, wants_help, no_source;
    bool has_chosen_profiles;
};

#define RUN_OPTIONS_HELP                                                                      \
    "  -o DIR              where the files go (default vigil-out/PROGRAM-TIME); an earlier\n" \
    "                      run there moves to DIR/previous\n"                                 \
    "  --cpu --wall --heap only the profiles named (default: all three)\n"                    \
    "  --event NAME        also cycles, instructions, cache-misses, branch-misses,\n"         \
    "                      page-faults or context-switches; NAME:N samples every Nth\n"       \
    "  --hz N              CPU samples a second, 1 to 10000 (default 257)\n"                  \
    "  --wall-hz N         visits to each thread a second, 1 to 1000 (default 99)\n"          \
    "  --engine NAME       auto, perf, timer or ptrace (default auto)\n"                      \
    "  -d SECONDS          stop recording after this long\n"                                  \
    "  --wait              record until the last descendant ends\n"                           \
    "  --ranks LIST        under mpirun or srun, record only these: 0,4-7 or 0-1023:64\n"     \
    "  --keep TIME|SIZE    drop the recording's oldest part beyond this: 12h, 7d, 500MiB\n"   \
    "  --listen ADDRESS    serve /debug/pprof/ on PORT (loopback), or on HOST:PORT with a\n"  \
    "                      token in VIGIL_LISTEN_TOKEN\n"                                     \
    "  --push URL          send each interval to Pyroscope; credentials are taken from\n"     \
    "                      VIGIL_PUSH_USER and VIGIL_PUSH_PASSWORD, or VIGIL_PUSH_TOKEN\n"    \
    "  --push-name NAME    the service's name there (default: the program's)\n"               \
    "  --push-label K=V    a label for it, up to 10 times\n"                                  \
    "  --push-every TIME   the interval, 1s to 30m (default 10s)\n"                           \
    "  --no-source         leave source text out of report.html\n"                            \
    "  -q                  print no summary\n"

/* Returns the index of the first operand, or -1 after printing one line. With `ends_at_operand`,
 * whatever follows the first operand is left alone. */
int run_options_parse(int argc, char **argv, bool ends_at_operand, struct run_options *options);

#endif
