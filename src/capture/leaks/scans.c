#include "capture/leaks/scans.h"

#include "capture/accounts/heap/estimate.h"
#include "capture/accounts/heap/private.h"
#include "capture/leaks/thread_roots.h"
#include "capture/sources/channel.h"

#include <math.h>
#include <sys/eventfd.h>

#define FIRST_PAUSE_BEFORE_RETRY (2 * MILLISECOND) /* It doubles, for a thread without a CPU. */

/* A thread may have been stopped halfway through a change to the heap. */
enum { MOST_TRIES = 8 };

enum stage { ASKED, STOPPED, COPYING, COPIED, SEARCHED };

struct scan {
    _Atomic enum stage stage; /* The worker moves it on from COPYING. */
    uint32_t image;
    int64_t process, due, asked, stopped, held, tries;
    pid_t reader, leaving_tid; /* The second is 0 unless the process is exiting. */
    struct leaving_message leaving;
    struct standstill still;
    bool has_worker, is_released, is_damaged;
    pthread_t worker;
    int wake_fd;

    /* The worker's, while there is one. */
    struct roots roots;
    suspect_list suspects;
    uint64_t blocks, copied;
    struct error failure; /* "" for none */
};

struct scans {
    ARRAY(struct scan *) list;
    struct map left;   /* the images that have asked for their last scan */
    uint64_t question; /* of the live reader, that the list will answer; or 0 */
};

struct scans *scans_new(const struct capture *capture)
{
    return capture_wants(capture, PROFILE_LOST) && capture->channel ? NEW(struct scans) : NULL;
}

static void end_worker(struct scan *scan)
{
    if (scan->has_worker)
        pthread_join(scan->worker, NULL);
    scan->has_worker = false;
    ARRAY_FREE(scan->roots.threads);
    ARRAY_FREE(scan->roots.registers);
}

static void delete_scan(struct scan *scan)
{
    end_worker(scan);
    standstill_end(&scan->still);
    ARRAY_FREE(scan->suspects);
    free(scan);
}

void scans_delete(struct capture *capture)
{
    struct scans *scans = capture->scans;

    capture->scans = NULL;
    if (!scans)
        return;
    ARRAY_EACH (scan, scans->list)
        delete_scan(*scan);
    ARRAY_FREE(scans->list);
    map_free(&scans->left);
    free(scans);
}

/* The program can write anything there, but only misleads itself. */
static bool visit_slots(struct capture *capture, uint32_t image, bool releases)
{
    struct shared_header *header;
    bool is_glibc = false;

    for (size_t i = 0; (header = channel_header(capture->channel, i)); i++)
        for (size_t j = shared_slots_reached(header); j-- > 0;) {
            struct thread_slot *slot = &shared_slots(header)[j];

            is_glibc |= slot->image == image && slot->is_of_glibc;
            if (slot->image == image && releases)
                slot->is_held = false;
        }
    return is_glibc;
}

static struct scan *ask(struct capture *capture, const struct process *process)
{
    struct scan *scan = NEW(struct scan);

    scan->image = process->image;
    scan->process = process->record.id;
    scan->asked = clock_now();
    scan->wake_fd = channel_doorbell_fd(capture->channel);
    ARRAY_PUSH(capture->scans->list, scan);
    return scan;
}

void scans_on_leaving(struct capture *capture, struct thread *thread,
                      const struct leaving_message *message)
{
    if (!capture->scans || map_put(&capture->scans->left, thread->process->image, 1))
        return;

    struct scan *scan = ask(capture, thread->process);

    scan->leaving_tid = thread->tid;
    scan->leaving = *message;
}

void scans_ask_of_all(struct capture *capture)
{
    ARRAY_EACH (process, capture->tree->processes)
        if (capture->scans && (*process)->image && (*process)->heap &&
            !map_get(&capture->scans->left, (*process)->image))
            ask(capture, *process);
}

static void add_record(struct capture *capture, struct scan_record scan)
{
    capture_add(capture, (struct record){RECORD_SCAN, clock_now(), .scan = scan});
}

void scans_on_end(struct capture *capture, struct process *process, int64_t time)
{
    (void)time;
    if (capture->scans && !map_remove(&capture->scans->left, process->image) && process->heap)
        add_record(capture, (struct scan_record){process->record.id, SCAN_MISSED, .reason = ""});
}

static void move_on(struct scan *scan, enum stage stage)
{
    scan->stage = stage;
    eventfd_write(scan->wake_fd, 1);
}

static void *work(void *context)
{
    struct scan *scan = context;
    struct snapshot snapshot = {0};
    struct chunks chunks = {0};
    const bool is_copied =
        snapshot_take(&snapshot, scan->reader, scan->asked + LONGEST_HOLD, &scan->failure);

    /* A retry needs the process where it is, if that is at its exit. */
    if (is_copied && !scan->leaving_tid)
        move_on(scan, COPIED);
    scan->is_damaged = is_copied && !chunks_find(&chunks, &snapshot, &scan->failure);
    if (!*scan->failure.text) {
        move_on(scan, COPIED);
        keep_unreachable(&scan->suspects, &snapshot, &chunks, &scan->roots);
    }
    scan->blocks = chunks.count;
    scan->copied = snapshot.size;
    chunks_free(&chunks);
    snapshot_free(&snapshot);
    move_on(scan, SEARCHED);
    return NULL;
}

static struct process *process_of(const struct capture *capture, const struct scan *scan)
{
    return map_get_pointer(&capture->tree->by_image, scan->image);
}

/* Two scans of one process take turns. */
static bool must_wait(const struct scans *scans, const struct scan *scan)
{
    ARRAY_EACH (other, scans->list)
        if ((*other)->image == scan->image && (*other)->stage != ASKED)
            return true;
    return clock_now() < scan->due;
}

static bool stop_threads(struct capture *capture, struct scan *scan)
{
    struct process *process = process_of(capture, scan);

    scan->stopped = clock_now();
    scan->is_released = false;
    scan->tries++;
    if (!process)
        return FAIL(&scan->failure, "it ended during the scan");
    if (!visit_slots(capture, scan->image, false))
        return FAIL(&scan->failure,
                    "it does not use glibc's allocator, which alone Vigil can walk");
    return standstill_begin(&scan->still, process, scan->leaving_tid, &scan->failure);
}

bool scans_stop_threads(struct capture *capture)
{
    struct scans *scans = capture->scans;
    bool has_stopped = false;

    if (!scans)
        return false;
    if (!scans->question &&
        (scans->question = live_reader_scan_question(writer_live_reader(capture->writer))))
        scans_ask_of_all(capture);
    ARRAY_EACH (scan, scans->list)
        if ((*scan)->stage == ASKED && !must_wait(scans, *scan)) {
            (*scan)->stage = stop_threads(capture, *scan) ? STOPPED : SEARCHED;
            has_stopped = true;
        }
    return has_stopped;
}

struct gathering {
    const struct process_heap *heap;
    suspect_list *suspects;
};

static void add_suspect(void *context, uint64_t address, const struct block *block)
{
    const struct gathering *gathering = context;
    const struct heap_estimate weight = heap_estimate(block->sample.size, block->sample.rate);

    ARRAY_PUSH(*gathering->suspects,
               (struct suspect){address, gathering->heap->sites.items[block->site]->id,
                                weight.objects, weight.bytes, weight.variance});
}

static void gather(struct capture *capture, struct process *process, struct scan *scan)
{
    scan->reader = scan->leaving_tid;
    if (scan->leaving_tid)
        roots_add_leaving(&scan->roots, capture, process, scan->leaving_tid, &scan->leaving);
    ARRAY_EACH (thread, scan->still.threads) {
        roots_add_stopped(&scan->roots, capture, process, thread);
        scan->reader = thread->tid;
    }
    scan->suspects.count = 0;
    if (process->heap)
        blocks_visit(&process->heap->blocks, add_suspect,
                     &(struct gathering){process->heap, &scan->suspects});
}

static void start_worker(struct capture *capture, struct scan *scan)
{
    struct process *process = process_of(capture, scan);

    if (process)
        gather(capture, process, scan);
    scan->stage = COPYING;
    if (process && scan->reader && pthread_create(&scan->worker, NULL, work, scan) == 0) {
        scan->has_worker = true;
        return;
    }
    error_set(&scan->failure, process && scan->reader ? "no thread could be started (ulimit -u)"
                                                      : "it ended during the scan");
    scan->stage = SEARCHED;
}

static int by_site(const void *a, const void *b)
{
    return COMPARE(((const struct suspect *)a)->site, ((const struct suspect *)b)->site);
}

static void record_verdict(struct capture *capture, struct scan *scan)
{
    const bool has_failed = *scan->failure.text;
    const int64_t now = clock_now();
    struct suspect sum = {0};

    /* A process that ends under a scan that it did not ask for has a record of its own. */
    if ((!scan->has_worker || has_failed) && !scan->leaving_tid &&
        (!process_of(capture, scan) || map_get(&capture->scans->left, scan->image)))
        return;
    heap_flush(capture, now);
    add_record(capture, (struct scan_record){scan->process, has_failed ? SCAN_FAILED : SCAN_DONE,
                                             (int64_t)scan->blocks, (int64_t)scan->copied,
                                             scan->held, now - scan->asked, scan->failure.text});
    scan->suspects.count *= !has_failed;
    ARRAY_SORT(scan->suspects, by_site);
    ARRAY_EACH (lost, scan->suspects) {
        sum = (struct suspect){0, lost->site, sum.objects + lost->objects, sum.bytes + lost->bytes,
                               sum.variance + lost->variance};
        if (lost + 1 < scan->suspects.items + scan->suspects.count && lost[1].site == sum.site)
            continue;
        capture_add(capture, (struct record){RECORD_LOST, now,
                                             .lost = {sum.site, sum.objects, sum.bytes,
                                                      (int64_t)sqrt(sum.variance)}});
        sum = (struct suspect){0};
    }
}

/* True once it is over. */
static bool tend(struct capture *capture, struct scan *scan)
{
    if (scan->stage == STOPPED)
        start_worker(capture, scan);

    const enum stage stage = scan->stage;
    const bool tries_again = stage == SEARCHED && scan->is_damaged && scan->tries < MOST_TRIES &&
                             (!scan->leaving_tid || scan->still.threads.count);

    if (stage >= COPIED && !scan->is_released) {
        standstill_end(&scan->still);
        scan->is_released = true;
        scan->held += clock_now() - scan->stopped;
        if (scan->leaving_tid && !tries_again)
            visit_slots(capture, scan->image, true);
    }
    if (tries_again) {
        end_worker(scan);
        scan->is_damaged = false;
        *scan->failure.text = '\0';
        scan->due = clock_now() + (FIRST_PAUSE_BEFORE_RETRY << (scan->tries - 1));
        scan->stage = ASKED;
    } else if (stage == SEARCHED) {
        record_verdict(capture, scan);
    }
    return stage == SEARCHED && !tries_again;
}

void scans_tend(struct capture *capture)
{
    struct scans *scans = capture->scans;
    bool is_answered = true;
    size_t kept = 0;

    if (!scans)
        return;
    ARRAY_EACH (scan, scans->list) {
        if (tend(capture, *scan)) {
            delete_scan(*scan);
            continue;
        }
        is_answered &= (*scan)->leaving_tid != 0;
        scans->list.items[kept++] = *scan;
    }
    scans->list.count = kept;
    if (scans->question && is_answered) {
        live_reader_answer_scan(writer_live_reader(capture->writer), scans->question);
        scans->question = 0;
    }
}

bool scans_are_under_way(const struct capture *capture)
{
    return capture->scans && capture->scans->list.count;
}
