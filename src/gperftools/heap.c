/* heap-profiler.h, and the variables that begin with HEAPPROFILE or HEAP_PROFILE_. */
#include "gperftools/gperftools.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static struct {
    pid_t owner;   /* the process that is profiled, or 0 */
    int64_t dumps; /* The numbers carry on from one start to the next. */
    int64_t steps[4];
    char base[PATH_MAX]; /* from the environment: what forks add to */
    pid_t first_process;
    bool follows_forks;
} heap;

/* Too large for a signal handler's stack. */
static struct request request;

static bool is_running(void)
{
    return heap.owner == getpid();
}

static void prepare(enum request_type type, unsigned flags, const char *reason)
{
    memset(&request, 0, sizeof request);
    request.type = type;
    request.flags = flags;
    request.dumps = heap.dumps;
    memcpy(request.steps, heap.steps, sizeof request.steps);
    snprintf(request.reason, sizeof request.reason, "%s", reason ? reason : "");
}

static bool start(const char *prefix, unsigned flags)
{
    heap.steps[0] = number_from_variable("HEAP_PROFILE_ALLOCATION_INTERVAL", 1 << 30);
    heap.steps[1] = number_from_variable("HEAP_PROFILE_DEALLOCATION_INTERVAL", 0);
    heap.steps[2] = number_from_variable("HEAP_PROFILE_INUSE_INTERVAL", 100 << 20);
    heap.steps[3] = number_from_variable("HEAP_PROFILE_TIME_INTERVAL", 0);
    heap.steps[3] = MIN(heap.steps[3], INT32_MAX) * SECOND;
    prepare(REQUEST_START_HEAP, flags, NULL);
    if (!resolve_path(prefix, request.path) || ask_to_start(&request).error)
        return false;
    heap.owner = getpid();
    say("Starting tracking the heap");
    if (!vigil_private_sample_heap(true))
        say("vigil: another allocator comes first, so the heap profile will be empty; preload "
            "libvigil-gperftools.so, or link the program with it before any allocator");
    return true;
}

void HeapProfilerStart(const char *prefix)
{
    TAKE_TURN();

    if (turn.is_taken && prefix && !is_running())
        start(prefix, 0);
}

static struct answer ask_about_heap(enum request_type type, const char *reason, char **text)
{
    prepare(type, 0, reason);

    const struct answer answer = ask(&request, text);

    if (answer.error && !answer.text_size)
        say("vigil: the recorder has ended, so the heap is no longer profiled");
    return answer;
}

void heap_stop(const char *reason)
{
    if (!is_running())
        return;

    TAKE_TURN();

    if (!turn.is_taken || !is_running())
        return;

    const int64_t dumps = ask_about_heap(REQUEST_STOP_HEAP, reason, NULL).count;

    heap.dumps = MAX(heap.dumps, dumps);
    heap.owner = 0;
    heap.follows_forks = false;
    vigil_private_sample_heap(false);
}

void HeapProfilerStop(void)
{
    heap_stop(NULL);
}

void HeapProfilerDump(const char *reason)
{
    TAKE_TURN();

    if (turn.is_taken && is_running())
        ask_about_heap(REQUEST_DUMP_HEAP, reason, NULL);
}

int IsHeapProfilerRunning(void)
{
    return is_running();
}

char *GetHeapProfile(void)
{
    TAKE_TURN();
    char *text = NULL;

    if (turn.is_taken && is_running())
        ask_about_heap(REQUEST_PRINT_HEAP, NULL, &text);
    return text ? text : strdup("");
}

static void dump_for_signal(int signal)
{
    (void)signal;
    HeapProfilerDump("signal");
}

void heap_start_from_environment(void)
{
    const unsigned cleanup =
        is_variable_true("HEAP_PROFILE_CLEANUP", true) ? REQUEST_REMOVE_OLD : 0;
    char prefix[PATH_MAX];

    /* tcmalloc reads HEAPPROFILE first, and its call of HeapProfilerStart arrives here. */
    if (is_running() || !name_from_variable("HEAPPROFILE", prefix) ||
        !resolve_path(prefix, heap.base))
        return;
    if (getenv("HEAPPROFILESIGNAL"))
        handle_signal("HEAPPROFILESIGNAL", dump_for_signal);
    heap.first_process = getpid();
    heap.follows_forks = start(prefix, REQUEST_FROM_BIRTH | cleanup);
}

void heap_after_fork(void)
{
    const bool was_running = heap.owner;

    heap.owner = 0;
    heap.dumps = 0;
    if (heap.follows_forks) {
        prepare(REQUEST_START_HEAP,
                REQUEST_FROM_BIRTH | REQUEST_ONLY_IF_USED | REQUEST_WITHOUT_ANSWER, NULL);
        name_for_fork(heap.base, heap.first_process, request.path);
        heap.owner = ask(&request, NULL).error ? 0 : getpid();
    }
    if (was_running && !heap.owner)
        vigil_private_sample_heap(false);
}
