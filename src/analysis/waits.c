#include "analysis/waits.h"

#include "base/intern.h"
#include "base/text/escape.h"
#include "profile/code_kind.h"

#include <stdio.h>

/* A thread idled if it lived for half the run, and ran for under this part of its life. On a busy
 * machine even its start can wait long for a CPU. */
enum { IDLE_PARTS = 200, IDLE_RUNNABLE_PARTS = 4 };

static int64_t active_time(const int64_t states[STATE_LIMIT])
{
    return states[STATE_RUNNING] + states[STATE_RUNNABLE];
}

static void add_thread(const struct run *run, struct thread_group *group,
                       const struct run_thread *thread)
{
    group->name = group->name ? group->name : thread->name;
    group->count += thread->task < 0 ? (size_t)(-1 - thread->task) : 1;
    group->task_word = thread->task ? run->processes.items[thread->process].task_word : NULL;
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        group->states[state] += thread->wall[state];
        group->total += thread->wall[state];
    }
}

static int busiest_first(const void *a, const void *b)
{
    const struct thread_group *left = a, *right = b;

    return COMPARE(active_time(right->states), active_time(left->states));
}

static bool is_main_task(const struct run *run, const struct run_thread *thread)
{
    return thread->task == 1 &&
           run->processes.items[thread->process].pid == run->processes.items[0].pid;
}

static const char *program_after_exec(const struct run *run, const struct run_thread *thread)
{
    const char *name = run->processes.items[thread->process].name;

    return strcmp(name, run->processes.items[0].name) == 0 ? NULL : name;
}

static void group_threads(const struct run *run, struct waits *waits)
{
    struct intern_table names = {0};
    bool has_main_task = false;
    int64_t longest_main = 0;

    ARRAY_EACH (thread, run->threads)
        has_main_task |= is_main_task(run, thread);
    ARRAY_EACH (thread, run->threads) {
        struct thread_group alone = {0};

        add_thread(run, &alone, thread);
        if (!alone.total)
            continue;
        if (has_main_task ? is_main_task(run, thread)
                          : thread->tid == run->processes.items[0].pid) {
            add_thread(run, &waits->main, thread);
            if (alone.total > longest_main) {
                longest_main = alone.total;
                waits->main_program = program_after_exec(run, thread);
            }
        } else if (alone.total / (int64_t)MAX(alone.count, 1) >= (run->duration - run->start) / 2 &&
                   alone.states[STATE_RUNNING] < alone.total / IDLE_PARTS &&
                   alone.states[STATE_RUNNABLE] < alone.total / IDLE_RUNNABLE_PARTS &&
                   alone.states[STATE_CHILD] < alone.total / 2) {
            add_thread(run, thread->task ? &waits->idle_tasks : &waits->idle, thread);
        } else {
            /* The final NUL keeps tasks apart from threads of the same name. */
            const uint32_t index =
                intern(&names, thread->name, strlen(thread->name) + (thread->task != 0));

            add_thread(run, ARRAY_AT(waits->others, index), thread);
        }
    }
    waits->main.count = MIN(waits->main.count, 1); /* It has a record for each exec. */
    ARRAY_EACH (group, waits->others)              /* Tasks may end before they can be counted. */
        group->count = MAX(group->count, 1);
    ARRAY_SORT(waits->others, busiest_first);
    intern_free(&names);
}

static const char *label_text(const struct profile *profile, const struct sample *sample,
                              const char *key)
{
    const struct label *label = sample_label(profile, sample, key);

    return profile_text(profile, label ? label->text : 0);
}

struct top_wait wait_describe(const struct profile *profile, const struct sample *sample,
                              const frame_list *frames)
{
    struct top_wait wait = {label_text(profile, sample, "state"),
                            label_text(profile, sample, "descriptor"), .file = ""};
    size_t caller = 1;

    /* In a static program, only its name gives libc's wrapper away. */
    while (caller < frames->count &&
           (frame_code_kind(profile, &frames->items[caller]) != CODE_OWN ||
            text_ends_with(profile_text(profile, frames->items[0].name),
                           profile_text(profile, frames->items[caller].name))))
        caller++;
    caller = caller < frames->count ? caller : 1;
    for (size_t i = 0; i < WAIT_CHAIN && caller - 1 + i < frames->count; i++)
        wait.chain[i] = profile_text(profile, frames->items[caller - 1 + i].name);
    /* The system call says more than an address in a stripped libc. */
    if (wait.chain[0] && strstr(wait.chain[0], "+0x"))
        wait.chain[0] = profile_text(profile, frames->items[0].name);
    if (caller < frames->count) {
        wait.file = profile_text(profile, frames->items[caller].file);
        wait.line = frames->items[caller].line;
    }
    return wait;
}

static int longest_first(const void *a, const void *b)
{
    return COMPARE(((const struct top_wait *)b)->time, ((const struct top_wait *)a)->time);
}

static void find_main_waits(const struct run *run, struct waits *waits)
{
    const struct profile *profile = run->profiles[RUN_WALL];
    struct intern_table keys = {0};
    frame_list frames = {0};
    char pid[24];

    snprintf(pid, sizeof pid, "%lld", (long long)run->processes.items[0].pid);
    ARRAY_EACH (sample, profile->samples) {
        const bool is_main =
            waits->main.task_word
                ? strcmp(label_text(profile, sample, "pid"), pid) == 0 &&
                      strcmp(label_text(profile, sample, waits->main.task_word), "1") == 0
                : strcmp(label_text(profile, sample, "tid"), pid) == 0;

        if (!is_main || text_starts_with(label_text(profile, sample, "state"), "runn"))
            continue;
        sample_frames(profile, sample, &frames);

        const struct top_wait wait = wait_describe(profile, sample, &frames);
        const uint32_t index = intern(&keys, &wait, offsetof(struct top_wait, file));

        if (index == waits->main_waits.count)
            ARRAY_PUSH(waits->main_waits, wait);
        waits->main_waits.items[index].time += sample->values[TIME_COLUMN];
    }
    ARRAY_SORT(waits->main_waits, longest_first);
    ARRAY_FREE(frames);
    intern_free(&keys);
}

void waits_find(const struct run *run, struct waits *waits)
{
    *waits = (struct waits){0};
    if (!run->processes.count)
        return;
    group_threads(run, waits);
    find_main_waits(run, waits);
}

void waits_free(struct waits *waits)
{
    ARRAY_FREE(waits->main_waits);
    ARRAY_FREE(waits->others);
}
