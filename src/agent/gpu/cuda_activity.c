/* CUPTI's activity records. Graphs are traced node by node, and neither whole graphs nor ranges are
 * asked for, so each operation comes once.
 *
 * A thread flushes five times a second. CUPTI withholds a buffer that has one unfinished record, so
 * buffers are sized to the rate of work: a busy stream then still gives up what it has finished.
 * The last flush is that thread's too, so that the program can wait for it with a time limit. */
#include "agent/gpu/cuda_plugin.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLUSH_INTERVAL (200 * MILLISECOND)
#define LONGEST_WAIT (5 * SECOND)

enum { FEWEST_RECORDS = 4, MOST_RECORDS = 4096, RECORD_ROOM = 512, SMALLEST_BUFFER = 16 << 10 };

static sem_t wake;
static _Atomic unsigned flushes_asked, flushes_done, last_flush = UINT_MAX;
static _Atomic size_t records_lately; /* halved at each flush */

static void CUPTIAPI on_buffer_needed(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *most_records = MIN(MAX(records_lately / 8, FEWEST_RECORDS), MOST_RECORDS);
    *size = MAX(*most_records * RECORD_ROOM, SMALLEST_BUFFER);
    *buffer = malloc(*size);
    *size = *buffer ? *size : 0;
}

static const char *copy_name(uint8_t kind)
{
    static const char *const names[] = {
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = "memcpyHtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = "memcpyDtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = "memcpyHtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = "memcpyAtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = "memcpyAtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = "memcpyAtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = "memcpyDtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = "memcpyDtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = "memcpyHtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = "memcpyPtoP",
    };

    return kind < sizeof names / sizeof *names && names[kind] ? names[kind] : "memcpy";
}

/* Every kind of record has these, though each in a place of its own. */
#define TAKE_COMMON_FIELDS(message, record, work_kind)                                           \
    ((message)->id = (record)->correlationId, (message)->times.start = (int64_t)(record)->start, \
     (message)->times.end = (int64_t)(record)->end,                                              \
     (message)->work =                                                                           \
         (struct gpu_work){work_kind, (record)->deviceId, (record)->streamId, (record)->graphId})

/* Returns the operation's name, or NULL for a record that is none. */
static const char *describe(const void *record, struct gpu_message *message)
{
    /* Later versions only add fields, and the headers of CUDA 12 and 13 both have these. */
    const CUpti_ActivityKernel9 *kernel = record;
    const CUpti_ActivityMemcpy5 *copy = record;
    const CUpti_ActivityMemcpyPtoP4 *peer_copy = record;
    const CUpti_ActivityMemset4 *fill = record;
    struct gpu_work *work = &message->work;

    switch (((const CUpti_Activity *)record)->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        TAKE_COMMON_FIELDS(message, kernel, WORK_KERNEL);
        work->grid[0] = (uint32_t)kernel->gridX;
        work->grid[1] = (uint32_t)kernel->gridY;
        work->grid[2] = (uint32_t)kernel->gridZ;
        work->block[0] = (uint32_t)kernel->blockX;
        work->block[1] = (uint32_t)kernel->blockY;
        work->block[2] = (uint32_t)kernel->blockZ;
        return kernel->name ? kernel->name : "unnamed kernel";
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        TAKE_COMMON_FIELDS(message, copy, WORK_COPY);
        work->bytes = copy->bytes;
        return copy_name(copy->copyKind);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        TAKE_COMMON_FIELDS(message, peer_copy, WORK_COPY);
        work->bytes = peer_copy->bytes;
        return copy_name(CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        TAKE_COMMON_FIELDS(message, fill, WORK_FILL);
        work->bytes = fill->bytes;
        return "memset";
    default:
        return NULL;
    }
}

/* From CUPTI's clock to the monotonic one, by the quickest of a few readings. Replacing CUPTI's
 * clock would change it for the program too. */
static int64_t find_clock_offset(void)
{
    int64_t offset = clock_now() - clock_read(CLOCK_REALTIME), quickest = INT64_MAX;

    for (int i = 0; i < 3; i++) {
        const int64_t before = clock_now();
        uint64_t time = 0;
        const bool is_read = cuda.cuptiGetTimestamp(&time) == CUPTI_SUCCESS;
        const int64_t taken = clock_now() - before;

        if (is_read && taken < quickest) {
            quickest = taken;
            offset = before + taken / 2 - (int64_t)time;
        }
    }
    return offset;
}

static void CUPTIAPI on_buffer_done(CUcontext context, uint32_t stream, uint8_t *buffer,
                                    size_t size, size_t filled)
{
    const int64_t offset = find_clock_offset();
    size_t dropped = 0;

    (void)size;
    for (CUpti_Activity *record = NULL;
         filled && cuda.cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
        struct gpu_message message = {.plugin = PLUGIN_CUDA, .news = GPU_DONE};
        const char *name = describe(record, &message);
        const bool is_timed = message.times.start > 0 && message.times.end > 0;

        message.times.start = is_timed ? message.times.start + offset : 0;
        message.times.end = is_timed ? message.times.end + offset : 0;
        if (name)
            host->send(&message, name);
        records_lately++;
    }
    if (cuda.cuptiActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS &&
        dropped)
        plugin_tell(GPU_DROPPED, dropped);
    free(buffer);
}

static void *flush_until_exit(void *unused)
{
    pthread_setname_np(pthread_self(), "vigil-cupti");
    while (flushes_done < last_flush) {
        const struct timespec due = timespec_of(clock_read(CLOCK_REALTIME) + FLUSH_INTERVAL);

        sem_timedwait(&wake, &due);

        const unsigned asked = flushes_asked;

        records_lately = records_lately / 2;
        cuda.cuptiActivityFlushAll(asked != flushes_done ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
        flushes_done = asked;
    }
    return unused;
}

static void flush(bool is_abrupt)
{
    if (plugin_is_forked() || flushes_done >= last_flush)
        return;

    const int64_t deadline = clock_now() + (is_abrupt ? SECOND : LONGEST_WAIT);
    const unsigned ticket = ++flushes_asked;

    sem_post(&wake);
    while (flushes_done < MIN(ticket, last_flush) && clock_now() < deadline)
        syscall(SYS_nanosleep, &(struct timespec){0, 100 * MICROSECOND}, NULL);
    if (!is_abrupt)
        calls_explain_idleness();
}

/* The thread must be out of CUPTI before that library's destructors run. */
static void flush_at_exit(void)
{
    last_flush = flushes_asked + 1;
    flush(false);
}

/* The program's signals must not land on it. */
static int start_thread(void)
{
    sigset_t all, own;
    pthread_attr_t attributes;
    pthread_t thread;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &own);

    const int failure = pthread_create(&thread, &attributes, flush_until_exit, NULL);

    pthread_sigmask(SIG_SETMASK, &own, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

bool activity_start(void)
{
    /* KERNEL, unlike CONCURRENT_KERNEL, would make kernels take turns. */
    static const CUpti_ActivityKind others[] = {
        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
    CUptiResult result = cuda.cuptiActivityRegisterCallbacks(on_buffer_needed, on_buffer_done);

    if (result == CUPTI_SUCCESS)
        result = cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    if (result != CUPTI_SUCCESS) {
        library_refuse(false, "%s refused to trace kernels with %s.", cuda.path,
                       library_error_name(result));
        return false;
    }
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if ((result = cuda.cuptiActivityEnable(others[i])) != CUPTI_SUCCESS)
            plugin_warn(
                "Some CUDA copies or fills are missing: CUPTI refused to trace them with %s.",
                library_error_name(result));
    sem_init(&wake, 0, 0);
    if (start_thread() != 0) {
        plugin_warn("The last CUDA operations are missing, because no thread could be started to "
                    "flush them (ulimit -u).");
        return true;
    }
    host->on_leaving(PLUGIN_CUDA, flush);
    atexit(flush_at_exit);
    return true;
}
