#include "cli/session/run_options.h"

#include "base/clock.h"
#include "base/text/units.h"
#include "capture/sources/counters.h"
#include "cli/messages.h"
#include "profile/job/rank_list.h"

#include <getopt.h>
#include <string.h>

#define LONGEST_PUSH_INTERVAL (1800 * SECOND)
#define SMALLEST_KEEP (64 << 10)
#define LARGEST_HEAP_RATE (INT64_C(1) << 36)

enum { DEFAULT_HZ = 257, DEFAULT_WALL_HZ = 99, HIGHEST_HZ = 10000, HIGHEST_WALL_HZ = 1000 };
enum {
    CPU = 256,
    WALL,
    HEAP,
    GPU,
    GPU_INSTRUCTIONS,
    EVENT,
    CPU_HZ,
    WALL_HZ,
    HEAP_RATE,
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
    NO_SOURCE
};

static const struct option table[] = {
    {"output", required_argument, NULL, 'o'},
    {"duration", required_argument, NULL, 'd'},
    {"quiet", no_argument, NULL, 'q'},
    {"help", no_argument, NULL, 'h'},
    {"cpu", no_argument, NULL, CPU},
    {"wall", no_argument, NULL, WALL},
    {"heap", no_argument, NULL, HEAP},
    {"gpu", no_argument, NULL, GPU},
    {"gpu-instructions", no_argument, NULL, GPU_INSTRUCTIONS},
    {"event", required_argument, NULL, EVENT},
    {"hz", required_argument, NULL, CPU_HZ},
    {"wall-hz", required_argument, NULL, WALL_HZ},
    {"heap-rate", required_argument, NULL, HEAP_RATE},
    {"engine", required_argument, NULL, ENGINE},
    {"wait", no_argument, NULL, WAIT},
    {"ranks", required_argument, NULL, RANKS},
    {"keep", required_argument, NULL, KEEP},
    {"listen", required_argument, NULL, LISTEN},
    {"push", required_argument, NULL, PUSH},
    {"push-name", required_argument, NULL, PUSH_NAME},
    {"push-label", required_argument, NULL, PUSH_LABEL},
    {"push-every", required_argument, NULL, PUSH_EVERY},
    {"no-agent", no_argument, NULL, NO_AGENT},
    {"no-source", no_argument, NULL, NO_SOURCE},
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

static bool take_option(int code, struct run_options *options)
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
    case CPU:
    case WALL:
    case HEAP:
    case GPU:
        capture->profiles |= 1U << (code - CPU);
        return options->has_chosen_profiles = true;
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
    case NO_SOURCE:
        return options->no_source = true;
    default:
        return capture->no_agent = true;
    }
}

int run_options_parse(int argc, char **argv, bool ends_at_operand, struct run_options *options)
{
    *options = (struct run_options){.capture = {.cpu_hz = DEFAULT_HZ, .wall_hz = DEFAULT_WALL_HZ}};
    optind = 0;
    for (int code; (code = read_option(argc, argv, ends_at_operand ? "+:o:d:qh" : ":o:d:qh", table,
                                       NULL)) != -1;) {
        if (code == '?' || !take_option(code, options))
            return -1;
    }
    if (!options->push.url &&
        (options->push.name || options->push.label_count || options->push.interval)) {
        print_error("--push-name, --push-label and --push-every need --push URL");
        return -1;
    }
    if (!options->has_chosen_profiles)
        options->capture.profiles |= PROFILE_CPU | PROFILE_WALL | PROFILE_HEAP;
    return optind;
}
