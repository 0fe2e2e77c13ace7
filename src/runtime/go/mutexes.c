/* The runtime's mutex profile charges each wait to the stack that unlocked, when the wait ends. It
 * takes a stack for one wait in `rate`, which is 1 until that would cost too much. */
#include "runtime/go/profiles.h"

#include "arch/go.h"
#include "base/duty.h"
#include "base/text/escape.h"

#include <math.h>

/* A stack costs the program about two microseconds. */
enum { STACKS_A_SECOND = 2000, SAVED_STACKS = 4000, HIGHEST_RATE = 1 << 16, DUTY = 200 };

#define LARGEST_AMOUNT 0x1p55

struct go_contention {
    double count;
    int64_t ticks;
};

struct reading {
    struct go_mutexes *mutexes;
    double nanoseconds_a_tick, waits;
    int64_t now;
};

static void record_blame(const struct reading *reading, const struct go_bucket *bucket,
                         double count, double amount)
{
    const struct go_mutexes *mutexes = reading->mutexes;
    struct process *process = mutexes->go->process;
    const char *name = module_go_function(mutexes->go->module, bucket->leaf - mutexes->go->bias);

    /* The runtime's own locks are there too, from 1.22. Threads wait for those, not goroutines. */
    if (!name || text_starts_with(name, "runtime.") || !(count >= 0 && count < LARGEST_AMOUNT) ||
        !(amount >= 1 && amount < LARGEST_AMOUNT))
        return;
    process->has_records = true;
    capture_add(
        mutexes->capture,
        (struct record){RECORD_BLAME, reading->now,
                        .blame = {process->whole_thread, bucket->stack,
                                  .cause = strstr(name, "RWMutex") ? CAUSE_RWLOCK : CAUSE_MUTEX,
                                  llround(amount), llround(count)}});
}

static bool take_record(void *context, const struct go_bucket *bucket, const uint64_t *record,
                        bool is_first)
{
    struct reading *reading = context;
    struct go_mutexes *mutexes = reading->mutexes;
    struct go_contention *known = ARRAY_AT(mutexes->known, bucket->number), now;
    /* From 1.20 the runtime has multiplied them already. */
    const double scale = mutexes->go->layout->release < 20 ? (double)mutexes->rate : 1;

    (void)is_first;
    memcpy(&now, record, sizeof now);
    if (now.ticks <= known->ticks)
        return false;
    if (mutexes->has_read) {
        const double count = scale * (now.count - known->count);

        reading->waits += count > 0 ? count : 0;
        record_blame(reading, bucket, count,
                     scale * (double)(now.ticks - known->ticks) * reading->nanoseconds_a_tick);
    }
    *known = now;
    return false;
}

/* A calm time saves up for a burst. Once that is spent, the rate follows the contention. */
static uint64_t affordable_rate(struct go_mutexes *mutexes, double waits, int64_t elapsed)
{
    const double earned = STACKS_A_SECOND * (double)elapsed / SECOND;

    mutexes->spent = fmin(fmax(mutexes->spent + waits / (double)MAX(mutexes->rate, 1) - earned, 0),
                          2 * SAVED_STACKS);
    return mutexes->spent < SAVED_STACKS
               ? 1
               : (uint64_t)fmin(ceil(waits / fmax(earned, 1) * mutexes->spent / SAVED_STACKS) + 1,
                                HIGHEST_RATE);
}

static bool begin(struct go_mutexes *mutexes)
{
    struct go_process *go = mutexes->go;

    if (!capture_wants(mutexes->capture, PROFILE_WALL) || mutexes->capture->options.is_on_demand ||
        !go_open_memory(go) || !go->layout->has_heap || !go->layout->mutex_rate ||
        !go->layout->mutex_buckets)
        return false;
    mutexes->buckets = (struct go_buckets){GO_MUTEX_BUCKET, go->bias + go->layout->mutex_buckets,
                                           sizeof(struct go_contention)};
    mutexes->first_ticks = go_ticks();
    mutexes->last_time = mutexes->first_time = clock_now();
    return true;
}

void go_mutexes_read(struct go_mutexes *mutexes, bool is_urgent)
{
    struct go_process *go = mutexes->go;
    uint64_t found;

    if ((!is_urgent && clock_now() < mutexes->due) || !(mutexes->first_time || begin(mutexes)) ||
        !go_read(go, go->bias + go->layout->mutex_rate, &found, sizeof found))
        return;

    const int64_t began = duty_begin(), now = clock_now();
    struct reading reading = {mutexes,
                              (double)(now - mutexes->first_time) /
                                  (double)(go_ticks() - mutexes->first_ticks + 1),
                              .now = now};

    mutexes->rate = found ? found : mutexes->rate;
    go_buckets_read(&mutexes->buckets, mutexes->capture, go, take_record, &reading);
    mutexes->has_read = true;

    const uint64_t rate = affordable_rate(mutexes, reading.waits, now - mutexes->last_time);

    /* A rate of the program's own is left alone. */
    if (found != rate && (!found || found == mutexes->setting.written))
        go_set(go, &mutexes->setting, go->bias + go->layout->mutex_rate, 0, rate);
    mutexes->last_time = now;
    mutexes->due = MIN(duty_due(now, began, DUTY), now + SECOND);
}

void go_mutexes_close(struct go_mutexes *mutexes)
{
    go_put_back(mutexes->go, &mutexes->setting);
    go_buckets_free(&mutexes->buckets);
    ARRAY_FREE(mutexes->known);
}
