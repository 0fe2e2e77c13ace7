/* A recorder that no process feeds: tests script its events, and read back what it recorded. */
#include "capture/stacks/stacks.h"
#include "capture/supervisor.h"
#include "recording/chunk.h"
#include "recording/reader.h"

#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

#define MS MILLISECOND
#define PERIOD (4 * MS)
#define SCRIPT(name) cmocka_unit_test_setup_teardown(name, start_recorder, stop_recorder)

enum { NO_SUCH_PID = 1 << 23, ANY = -1 };

static char folder[64];
static struct recorder *recorder;
static struct capture *capture;
static ARRAY(struct record) recorded; /* of CPU and wall time */

static inline int start_recorder(void **state)
{
    const struct capture_options options = {PROFILE_CPU | PROFILE_WALL, .cpu_hz = 250,
                                            .wall_hz = 100, .no_agent = true};

    (void)state;
    strcpy(folder, "/tmp/vigil-script-XXXXXX");
    recorder =
        recorder_new(&options, &(struct run_record){.program = "script"}, mkdtemp(folder), NULL);
    forwarding_restore_signals(&recorder->forwarding);
    capture = &recorder->capture;
    capture->cpu_period = capture->kernel_tick = PERIOD;
    return 0;
}

static inline int stop_recorder(void **state)
{
    char *path = xasprintf("%s/%s", folder, segment_name(1).text);

    (void)state;
    recorder_free(recorder);
    ARRAY_FREE(recorded);
    unlink(path);
    free(path);
    return rmdir(folder);
}

static inline int64_t at(int64_t since_start)
{
    return capture->origin + since_start;
}

static inline int64_t stack(const char *name)
{
    return stacks_add_name(capture->stacks, 0, name);
}

/* The first thread of a new process, born at the start. */
static inline struct thread *begin_process(void)
{
    static pid_t pid = NO_SUCH_PID;

    pid += 100;
    return thread_begin(capture, process_begin(capture, pid, NULL, false, at(0)), pid, at(0));
}

/* From 0 to `limit` - 1. */
static inline int64_t pick(uint64_t *seed, int64_t limit)
{
    return (int64_t)(hash_mix(++*seed) % (uint64_t)limit);
}

static inline void read_back(void)
{
    writer_flush(capture->writer);

    struct reader *reader = reader_open(folder, NULL);

    recorded.count = 0;
    for (struct record record; reader_next(reader, &record);)
        if (record.type == RECORD_CPU || record.type == RECORD_WALL)
            ARRAY_PUSH(recorded, record);
    reader_close(reader);
}

/* In these two, any argument may be ANY. */
static inline int64_t wall_time(int64_t thread, int64_t stack, int64_t state)
{
    int64_t sum = 0;

    ARRAY_EACH (each, recorded)
        if (each->type == RECORD_WALL && (thread == ANY || each->wall.thread == thread) &&
            (stack == ANY || each->wall.stack == stack) &&
            (state == ANY || each->wall.state == state))
            sum += each->wall.total ? each->wall.total : each->wall.duration;
    return sum;
}

static inline int64_t cpu_time(int64_t thread, int64_t stack)
{
    int64_t sum = 0;

    ARRAY_EACH (each, recorded)
        if (each->type == RECORD_CPU && (thread == ANY || each->cpu.thread == thread) &&
            (stack == ANY || each->cpu.stack == stack))
            sum += each->cpu.weight;
    return sum;
}
