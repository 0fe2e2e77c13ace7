#include "cli/session/run_options.h"

#include "base/clock.h"
#include "base/text/units.h"
#include "capture/sources/counters.h"
#include "cli/messages.h"
#include "profile/job/rank_list.h"

#include <string.h>

#define LONGEST_PUSH_INTERVAL (1800 * SECOND)
#define SMALLEST_KEEP (64 << 10)
#define LARGEST_HEAP_RATE (INT64_C(1) << 36)

enum { DEFAULT_WALL_HZ = 99, HIGHEST_HZ = 10000, HIGHEST_WALL_HZ = 1000 };
enum {
    GPU_INSTRUCTIONS = FIRST_RUN_OPTION,
    EVENT,
    CPU_HZ,
    WALL_HZ,
    HEAP_RATE,
    LEAKS,
    FAIL_ON_LEAKS,
    SUPPRESS_LEAK,
    INJECT,
    INTERPRETER,
    ENGINE,
    WAIT,
    RANKS,
    NO_AGENT,
    KEEP,
    LISTEN,
    PUSH,
    PUSH_NAME,
    PUSH_LABEL,
    PUSH_EVERY,
    NO_SOURCE,
    FIRST_KIND
};

static const char *help_of_kind(enum run_profile kind)
{
    return profile_kinds[kind].option;
}

const struct option_row run_option_rows[] = {
    {'o', "output", "DIR",
     "where the files go (default vigil-out/PROGRAM-TIME); an earlier run there moves to "
     "DIR/previous",
     .is_short = true},
    {FIRST_KIND, .help_of_kind = help_of_kind},
    {GPU_INSTRUCTIONS, "gpu-instructions", NULL,
     "--gpu, with each CUDA kernel's instructions; slows kernels"},
    {EVENT, "event", "NAME",
     "also cycles, instructions, cache-misses, branch-misses, page-faults or context-switches; "
     "NAME:N samples every Nth"},
    {CPU_HZ, "hz", "N", "CPU samples a second, 1 to 10000 (default 257)"},
    {WALL_HZ, "wall-hz", "N", "visits to each thread a second, 1 to 1000 (default 99)"},
    {HEAP_RATE, "heap-rate", "BYTES",
     "the mean distance between heap samples; 1 records every block (default: adapts, from 64 "
     "bytes to 512KiB)"},
    {INTERPRETER, "interpreter", NULL, "keep Python's own C functions in the stacks"},
    {LEAKS, "leaks", NULL, "also find the heap blocks that nothing points to when a process ends"},
    {FAIL_ON_LEAKS, "fail-on-leaks", NULL,
     "--leaks with --heap-rate 1; exit 23 if memory is lost, and 125 if that cannot be told"},
    {SUPPRESS_LEAK, "suppress-leak", "FUNCTION",
     "leave out what is lost under this function; takes * and ?, and can be repeated"},
    {INJECT, "inject", NULL, "load the agent into the process, to record its heap from now on"},
    {ENGINE, "engine", "auto|perf|timer|ptrace", "what takes the CPU samples (default auto)"},
    {NO_AGENT, "no-agent", NULL, "load nothing into the program: no heap profile or timer engine"},
    {'d', "duration", "SECONDS", "stop recording after this long", .is_short = true},
    {WAIT, "wait", NULL, "record until the last descendant ends"},
    {RANKS, "ranks", "LIST", "under mpirun or srun, record only these: 0,4-7 or 0-1023:64"},
    {KEEP, "keep", "TIME|SIZE", "drop the recording's oldest part beyond this: 12h, 7d, 500MiB"},
    {LISTEN, "listen", "ADDRESS",
     "serve /debug/pprof/ on PORT (loopback), or on HOST:PORT with a token in VIGIL_LISTEN_TOKEN"},
    {PUSH, "push", "URL",
     "send each interval to Pyroscope; credentials are taken from VIGIL_PUSH_USER and "
     "VIGIL_PUSH_PASSWORD, or VIGIL_PUSH_TOKEN"},
    {PUSH_NAME, "push-name", "NAME", "the service's name there (default: the program's)"},
    {PUSH_LABEL, "push-label", "K=V", "a label for it, up to 10 times"},
    {PUSH_EVERY, "push-every", "TIME", "the interval, 1s to 30m (default 10s)"},
    {NO_SOURCE, "no-source", NULL, "leave source text out of report.html"},
    {'q', "quiet", NULL, "print no summary", .is_short = true},
    {0},
};

static bool refuse(const char *option, const char *wanted)
{
    print_error("%s takes %s, not '%s'", option, wanted, optarg);
    return false;
}

static bool parse_rate(double *hz, double highest)
{
    return parse_number(optarg, hz) && *hz >= 1 && *hz <= highest;
}

static bool parse_engine(enum engine_kind *engine)
{
    for (*engine = ENGINE_LIMIT - 1; *engine != ENGINE_NONE; --*engine)
        if (strcmp(optarg, engine_name(*engine)) == 0)
            return true;
    return strcmp(optarg, "auto") == 0;
}

/* It needs a unit, in which m is minutes and M is MiB. Both bounds can be given, one at a time. */
static bool parse_keep(struct keep *keep)
{
    int64_t amount;

    if (parse_number(optarg, &(double){0}))
        return false;
    if (!strchr(optarg, 'M') && parse_duration(optarg, &amount))
        return (keep->duration = amount) >= SECOND;
    return parse_bytes(optarg, &amount) && (keep->size = amount) >= SMALLEST_KEEP;
}

static bool take_push_option(int code, struct push_options *push)
{
    if (code == PUSH_EVERY)
        return (parse_duration(optarg, &push->interval) && push->interval >= SECOND &&
                push->interval <= LONGEST_PUSH_INTERVAL) ||
               refuse("--push-every", "a time from 1s to 30m");
    if (code == PUSH_LABEL && push->label_count == MOST_PUSH_LABELS)
        return refuse("--push-label", "up to 10 labels");
    if (code == PUSH_NAME && !*optarg)
        return refuse("--push-name", "a name");
    *(code == PUSH        ? &push->url
      : code == PUSH_NAME ? &push->name
                          : &push->labels[push->label_count++]) = optarg;
    return true;
}

static bool add_known_leak(struct run_options *options)
{
    const size_t used = strlen(options->known_leaks);

    if (!*optarg || used + strlen(optarg) + 2 > sizeof options->known_leaks)
        return refuse("--suppress-leak", "the name of a function, and 16 KiB of them in all");
    stpcpy(stpcpy(options->known_leaks + used, optarg), "\n");
    return true;
}

bool run_options_take(struct run_options *options, int code)
{
    struct capture_options *capture = &options->capture;

    switch (code) {
    case 'o':
        options->folder = optarg;
        return *optarg || refuse("-o", "a folder");
    case 'd':
        return (parse_duration(optarg, &capture->duration) && capture->duration > 0 &&
                capture->duration < INT64_MAX / 2) ||
               refuse("-d", "a time such as 30, 0.5 or 5m");
    case 'q':
        return options->is_quiet = true;
    case 'h':
        return options->wants_help = true;
    case GPU_INSTRUCTIONS:
        capture->profiles |= PROFILE_GPU;
        return capture->gpu_instructions = options->has_chosen_profiles = true;
    case EVENT:
        return counters_parse(optarg, capture) ||
               refuse("--event",
                      "cycles, instructions, cache-misses, branch-misses, page-faults or "
                      "context-switches, with :PERIOD if wanted");
    case CPU_HZ:
        return parse_rate(&capture->cpu_hz, HIGHEST_HZ) || refuse("--hz", "a rate from 1 to 10000");
    case WALL_HZ:
        return parse_rate(&capture->wall_hz, HIGHEST_WALL_HZ) ||
               refuse("--wall-hz", "a rate from 1 to 1000");
    case HEAP_RATE:
        return (parse_bytes(optarg, &capture->heap_rate) && capture->heap_rate >= 1 &&
                capture->heap_rate <= LARGEST_HEAP_RATE) ||
               refuse("--heap-rate", "a size from 1 (exact) to 64GiB, such as 512KiB");
    case LEAKS:
    case FAIL_ON_LEAKS:
        capture->profiles |= PROFILE_HEAP | PROFILE_LOST;
        options->fails_on_leaks |= code == FAIL_ON_LEAKS;
        return true;
    case INJECT:
        capture->profiles |= PROFILE_HEAP;
        return capture->injects = true;
    case SUPPRESS_LEAK:
        return add_known_leak(options);
    case ENGINE:
        return parse_engine(&capture->engine) || refuse("--engine", "auto, perf, timer or ptrace");
    case RANKS:
        options->ranks = optarg;
        return (*optarg && rank_list_is_valid(optarg)) ||
               refuse("--ranks", "ranks below 1048576, such as 0,4-7 or 0-1023:64");
    case KEEP:
        return parse_keep(&capture->keep) ||
               refuse("--keep", "a time from 1s (30m, 12h, 7d) or a size from 64KiB (500MiB, 2G)");
    case LISTEN:
        options->listen = optarg;
        return true;
    case PUSH:
    case PUSH_NAME:
    case PUSH_LABEL:
    case PUSH_EVERY:
        return take_push_option(code, &options->push);
    case WAIT:
        return capture->wait = true;
    case INTERPRETER:
        return capture->shows_interpreter = true;
    case NO_SOURCE:
        return options->no_source = true;
    case NO_AGENT:
        return capture->no_agent = true;
    default:
        capture->profiles |= profile_kinds[code - FIRST_KIND].bit;
        return options->has_chosen_profiles = true;
    }
}

void run_options_begin(struct run_options *options)
{
    *options = (struct run_options){.capture = {.cpu_hz = DEFAULT_HZ, .wall_hz = DEFAULT_WALL_HZ}};
}

bool run_options_end(struct run_options *options)
{
    if (!options->push.url &&
        (options->push.name || options->push.label_count || options->push.interval)) {
        print_error("--push-name, --push-label and --push-every need --push URL");
        return false;
    }
    if (*options->known_leaks && !(options->capture.profiles & PROFILE_LOST)) {
        print_error("--suppress-leak needs --leaks or --fail-on-leaks");
        return false;
    }
    if (options->fails_on_leaks && !options->capture.heap_rate)
        options->capture.heap_rate = 1;
    if (!options->has_chosen_profiles)
        options->capture.profiles |= PROFILE_CPU | PROFILE_WALL | PROFILE_HEAP;
    return true;
}

int run_options_parse(const struct command *command, int argc, char **argv,
                      struct run_options *options)
{
    run_options_begin(options);
    for (int code; (code = option_read(command, argc, argv)) != -1;)
        if (code == '?' || !run_options_take(options, code))
            return -1;
    return run_options_end(options) ? optind : -1;
}
