/* Waits that only mirror other work are left out, since they grow whenever anything does: a shell's
 * for its child, and those of threads that idle until the end. */
#include "analysis/compare/wait_profile.h"

#include "analysis/waiting/waits.h"
#include "profile/code_kind.h"
#include "profile/copy.h"
#include "runtime/runtime.h"

#include <stdio.h>

/* A thread idled if it ran for under this part of its life, and lived for nearly the whole run. */
enum { IDLE_PARTS = 200 };
#define NEARLY_ALL 0.9

static uint64_t thread_key(int64_t tid, int64_t task)
{
    return pair_key((uint32_t)tid, (uint32_t)task);
}

static void find_idlers(const struct run *run, struct map *idlers)
{
    ARRAY_EACH (thread, run->threads) {
        int64_t life = 0;

        for (size_t state = 0; state < STATE_LIMIT; state++)
            life += thread->wall[state];
        if (thread->tid != run->processes.items[thread->process].pid && thread->task != 1 &&
            thread->wall[STATE_RUNNING] < life / IDLE_PARTS &&
            (double)life > NEARLY_ALL * (double)(run->duration - run->start))
            map_put(idlers, thread_key(thread->tid, thread->task), 1);
    }
}

static int64_t label_number(const struct profile *profile, const struct sample *sample,
                            const char *key)
{
    const struct label *label = sample_label(profile, sample, key);

    return label ? strtoll(profile_text(profile, label->text), NULL, 10) : 0;
}

static int64_t task_number(const struct profile *profile, const struct sample *sample)
{
    int64_t number = 0;

    for (size_t i = 0; !number && i < RUNTIME_LIMIT && runtimes[i]; i++)
        number = runtimes[i]->task ? label_number(profile, sample, runtimes[i]->task) : 0;
    return number;
}

/* An address would differ between builds. */
static char *name_of(const struct top_wait *wait)
{
    const char *call = wait->chain[0], *caller = wait->chain[1];

    if (strcmp(wait->state, thread_state_name(STATE_RUNNABLE)) == 0)
        return xstrdup("[waiting for a CPU]");
    call = call && !is_unnamed(call) ? call : "";
    caller = caller && !is_unnamed(caller) ? caller : "";
    return xasprintf("[%s%s%s]%s%s%s%s", wait->state, *wait->descriptor ? " " : "",
                     wait->descriptor, *call ? " " : "", call, *caller ? " < " : "", caller);
}

struct profile *wait_profile(const struct run *run)
{
    const struct profile *wall = run->profiles[RUN_WALL];
    struct profile_copier copier = {wall, profile_empty_like(wall)};
    /* One past the wall profile's locations, which stands for each wait's name in turn. */
    const uint32_t leaf = (uint32_t)wall->locations.count;
    struct map idlers = {0};
    ARRAY(uint32_t) stack = {0};
    frame_list frames = {0};

    find_idlers(run, &idlers);
    ARRAY_EACH (sample, wall->samples) {
        sample_program_frames(wall, sample, &frames);

        const struct top_wait wait = wait_describe(wall, sample, &frames);
        const bool has_no_place = strcmp(wait.state, thread_state_name(STATE_RUNNABLE)) == 0;

        if (strcmp(wait.state, thread_state_name(STATE_RUNNING)) == 0 ||
            strcmp(wait.state, thread_state_name(STATE_CHILD)) == 0 ||
            map_get(&idlers,
                    thread_key(label_number(wall, sample, "tid"), task_number(wall, sample))))
            continue;

        char *name = name_of(&wait);

        copier_map_location(&copier, leaf, profile_add_named_location(copier.to, name));
        stack.count = 0;
        ARRAY_PUSH(stack, leaf);
        for (uint32_t i = 0; i < sample->depth && !has_no_place; i++)
            ARRAY_PUSH(stack, sample->stack[i]);
        copy_sample(&copier, &(struct sample){stack.items, sample->labels, sample->values,
                                              (uint32_t)stack.count, sample->label_count});
        free(name);
    }
    ARRAY_FREE(stack);
    ARRAY_FREE(frames);
    map_free(&idlers);
    copier_free(&copier);
    return copier.to;
}
