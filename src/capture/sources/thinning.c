#include "capture/sources/thinning.h"

#include "base/duty.h"
#include "capture/accounts/cpu.h"

#include <math.h>

#define WINDOW (25 * MILLISECOND)
/* The first stack in a module takes far longer, and says nothing of the next. */
#define HIGHEST_COST (500 * MICROSECOND)

enum {
    MOST_A_SECOND = 20000,
    ALWAYS_KEPT_A_SECOND = 2500,
    DUTY = 3, /* The recorder has other work, and on a full machine only half of a CPU. */
    TIMED_ONE_IN = 32,
};

static void close_window(struct capture *capture, int64_t time)
{
    struct thinning *thinning = &capture->accounts->thinning;
    const int64_t rate =
        MAX(MIN(SECOND / DUTY / MAX(thinning->cost, 1), MOST_A_SECOND), ALWAYS_KEPT_A_SECOND);
    const int64_t room = MAX(MIN(time - thinning->window_start, SECOND) * rate / SECOND, 1);
    const int64_t needed = thinning->offered > room ? thinning->offered_weight / room : 0;

    /* The accounts wait for a step's worth of each thread's time, so it shrinks slowly. */
    thinning->step = MAX(needed, thinning->step - thinning->step / 8);
    if (thinning->step <= capture->cpu_period)
        thinning->step = 0;
    if (thinning->step)
        capture_warn(capture, "thinning",
                     "Samples came faster than one recorder can unwind them, so the rate was "
                     "lowered evenly in every thread, to %d a second or fewer in all. Totals and "
                     "shares hold, but a short function gets fewer samples.",
                     MOST_A_SECOND);
    thinning->window_start = time;
    thinning->offered = thinning->offered_weight = 0;
}

static double draw(int64_t seed)
{
    return ldexp((double)hash_mix(hash_mix((uint64_t)seed)), -64);
}

int64_t thinning_weigh(struct capture *capture, struct thread *thread, int64_t weight, int64_t time)
{
    struct thinning *thinning = &capture->accounts->thinning;

    if (time - thinning->window_start >= WINDOW)
        close_window(capture, time);
    thinning->offered++;
    thinning->offered_weight += MIN(weight, 2 * MAX(capture->cpu_period, capture->kernel_tick));
    if (weight < thinning->step) {
        /* One sample is kept at a random place in each step of the thread's time. So a short thread
         * has its fair chance, and no rhythm of the program's is favoured. */
        const int64_t seed = time - capture->origin + thread->tid;

        if (thread->towards_kept == 0) {
            thread->kept_place = draw(seed);
            thread->towards_kept = 1 - thread->kept_place;
        }
        thread->towards_kept += (double)weight / (double)thinning->step;
        if (thread->towards_kept <= 1)
            return -1;

        const double place = draw(~seed);

        thread->towards_kept -= 1 - thread->kept_place + place;
        thread->kept_place = place;
        weight = thinning->step;
    }
    if (thinning->offered > ALWAYS_KEPT_A_SECOND * WINDOW / SECOND &&
        thinning->kept++ % TIMED_ONE_IN == 0)
        thinning->timing_since = duty_begin();
    return weight;
}

void thinning_note_done(struct capture *capture)
{
    struct thinning *thinning = &capture->accounts->thinning;

    if (!thinning->timing_since)
        return;
    thinning->cost +=
        (MIN(duty_begin() - thinning->timing_since, HIGHEST_COST) - thinning->cost) / 16;
    thinning->timing_since = 0;
}
