/* Built against gperftools' own headers: gperftools_user MODE [PATH]. */
#include "burn.h"

#include <gperftools/heap-profiler.h>
#include <gperftools/profiler.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1 << 20)
#define BURNER(name)             \
    static NAMED void name(void) \
    {                            \
        burn(300 * MS);          \
        __asm__ volatile("");    \
    }
#define ALLOCATOR(name)                                 \
    static NAMED void *name(size_t megabytes)           \
    {                                                   \
        void *volatile block = malloc(megabytes * MIB); \
        return block;                                   \
    }

BURNER(outside)
BURNER(first)
BURNER(second)
ALLOCATOR(early)
ALLOCATOR(kept)
ALLOCATOR(freed)

static const char *named(const char *path, const char *suffix)
{
    static char name[4096];

    snprintf(name, sizeof name, "%s%s", path, suffix);
    return name;
}

static void use_cpu_calls(const char *path)
{
    struct ProfilerState state;

    printf("%d", ProfilerStart("/nonexistent/folder/file"));
    outside();
    printf("%d", ProfilerStart(named(path, ".a")));
    printf("%d", ProfilerStart(named(path, ".refused")));
    first();
    ProfilerFlush();
    printf("%d", access(named(path, ".a"), R_OK) == 0);
    ProfilerGetCurrentState(&state);
    printf("%d%d", state.enabled && ProfilingIsEnabledForAllThreads(),
           state.samples_gathered > 10 && strcmp(state.profile_name, named(path, ".a")) == 0);
    ProfilerStop();
    ProfilerStop();
    outside();
    ProfilerRegisterThread();
    printf("%d", ProfilerStartWithOptions(named(path, ".b"), &(struct ProfilerOptions){0}));
    second();
}

static void use_heap_calls(const char *path)
{
    ProfilerStart(named(path, ".cpu"));
    early(64);
    HeapProfilerStart(path);
    kept(10);

    void *block = freed(20);

    HeapProfilerDump("both");
    free(block);
    HeapProfilerDump("one");

    char *text = GetHeapProfile();

    fputs(text, stdout);
    free(text);
    HeapProfilerStop();
    first();
    if (IsHeapProfilerRunning())
        abort();
    HeapProfilerStart(path);
    kept(30);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1], *path = argv[argc - 1];

    if (strcmp(mode, "cpu") == 0) {
        use_cpu_calls(path);
    } else if (strcmp(mode, "heap") == 0) {
        use_heap_calls(path);
    } else if (strcmp(mode, "grow") == 0) {
        for (int i = 0; i < 7; i++)
            kept(50);
    } else if (strcmp(mode, "churn") == 0) {
        for (int i = 0; i < 50; i++)
            free(freed(50));
    } else if (strcmp(mode, "kill") == 0) {
        first();
        kept(10);
        raise(SIGKILL);
    } else if (strcmp(mode, "signal") == 0) {
        void (*const work[])(void) = {outside, first, outside, second};

        for (int i = 0; i < 4; i++) {
            work[i]();
            kept(10);
            raise(SIGUSR2);
        }
    } else if (strcmp(mode, "daemon") == 0) {
        first();
        if (fork() == 0) {
            printf("%d", getpid());
            fflush(stdout);
            closefrom(0);
            usleep(1500 * 1000);
            second();
            kept(10);
        }
    } else if (strcmp(mode, "sleep") == 0) {
        usleep(500 * 1000);
    } else {
        first();
    }
    return 0;
}
