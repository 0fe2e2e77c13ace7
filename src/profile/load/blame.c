/* The blame profile, with the wakes and deadlocks that the recorder found on the way. */
#include "profile/load/loader.h"

#include "profile/code_kind.h"
#include "profile/lock_words.h"

/* A thread idled if it lived for half the run, and ran for under this part of its life. On a busy
 * machine even its start can wait long for a CPU. */
enum { IDLE_PARTS = 200, IDLE_RUNNABLE_PARTS = 4, IDLE_BLAMED_PARTS = 20 };
/* A task's running time rests on samples. One that would get fewer is judged with its namesakes. */
enum { TELLING_SAMPLES = 3 };
/* A wait under this part of the run does not bend the critical path. */
enum { SHORTEST_WAKE_PARTS = 2000, MOST_WAKES = 1 << 20, MOST_DEADLOCKED = 256 };

/* For a futex whose kind the recorder could not tell from its memory. The innermost name decides.
 */
static const struct {
    const char *part;
    enum wait_cause cause;
} telling_names[] = {
    {"pthread_mutex_", CAUSE_MUTEX},
    {"__lll_lock_wait", CAUSE_MUTEX},
    {"pthread_rwlock_", CAUSE_RWLOCK},
    {"pthread_cond_", CAUSE_CONDITION},
    {"sem_wait", CAUSE_SEMAPHORE},
    {"sem_timedwait", CAUSE_SEMAPHORE},
    {"pthread_join", CAUSE_JOIN},
    /* Rust's, parking_lot's and Abseil's */
    {"::lock_contended", CAUSE_MUTEX},
    {"::read_contended", CAUSE_RWLOCK},
    {"::write_contended", CAUSE_RWLOCK},
    {"Condvar::wait", CAUSE_CONDITION},
    {"Condvar>::wait", CAUSE_CONDITION},
    {"::lock_slow", CAUSE_MUTEX},
    {"::lock_exclusive_slow", CAUSE_RWLOCK},
    {"::lock_shared_slow", CAUSE_RWLOCK},
    {"Mutex::LockSlow", CAUSE_MUTEX},
    {"CondVar::Wait", CAUSE_CONDITION},
};

static enum wait_cause cause_by_name(const char *function)
{
    for (size_t i = 0; i < COUNT(telling_names); i++)
        if (strstr(function, telling_names[i].part))
            return telling_names[i].cause;
    return CAUSE_FUTEX;
}

static bool is_own(const struct stack_walk *walk)
{
    return code_kind_of(walk->function, walk->file, walk->module) == CODE_OWN &&
           cause_by_name(walk->function) == CAUSE_FUTEX;
}

static struct waiter waiter_at(struct loader *loader, int64_t stack)
{
    enum { TELLING_DEPTH = 16 };
    const uint32_t index = intern(&loader->waiter_stacks, &stack, sizeof stack);
    struct waiter waiter = {0};
    const char *innermost = NULL;
    size_t depth = 0;

    if (index < loader->waiters.count)
        return loader->waiters.items[index];
    for (struct stack_walk walk = {stack};
         (depth++ < TELLING_DEPTH || !waiter.function) && catalog_next_function(loader, &walk);) {
        if (!waiter.cause && (waiter.cause = cause_by_name(walk.function)))
            waiter.function = innermost = NULL; /* What a lock calls is part of it. */
        if (waiter.function || !is_own(&walk))
            continue;
        innermost = innermost ? innermost : walk.function;
        waiter.function = is_named_for_locking(walk.function) ? NULL : walk.function;
    }
    waiter.takes_lock = innermost && is_named_for_taking_lock(innermost);
    waiter.function = waiter.function ? waiter.function : innermost;
    ARRAY_PUSH(loader->waiters, waiter);
    return waiter;
}

/* CAUSE_LIMIT for a wait that does not count. */
static enum wait_cause cause_of(struct loader *loader, const struct blame_record *blame)
{
    const enum wait_cause cause = blame->cause > CAUSE_FUTEX && blame->cause < CAUSE_LIMIT
                                      ? (enum wait_cause)blame->cause
                                      : waiter_at(loader, blame->waiter_stack).cause;
    const bool is_own_lock = (cause == CAUSE_SEMAPHORE || cause == CAUSE_FUTEX) &&
                             waiter_at(loader, blame->waiter_stack).takes_lock;

    return blame->is_idle && !is_lock_cause(cause) && !is_own_lock ? CAUSE_LIMIT : cause;
}

/* Names arrive late, so what counts is decided only after the survey. */
void blame_survey(struct loader *loader, const struct record *record)
{
    const struct blame_record *blame = &record->blame;
    const struct blame_record key = {blame->thread, .cause = blame->cause, .waiter = blame->waiter,
                                     .waiter_stack = blame->waiter_stack,
                                     .is_idle = blame->is_idle};
    const uint32_t index = intern(&loader->surveyed_blame, &key, sizeof key);

    add_amount(ARRAY_AT(loader->surveyed_amounts, index),
               is_amount(blame->amount) ? blame->amount : 0);
}

static int64_t life_of(const struct run_thread *thread)
{
    int64_t total = 0;

    for (size_t state = 0; state < STATE_LIMIT; state++)
        total += thread->wall[state];
    return total;
}

static bool has_idled(const struct run *run, const struct run_thread *thread)
{
    const struct run_process *process = &run->processes.items[thread->process];
    const int64_t count = thread->task < -1 ? -1 - thread->task : 1, total = life_of(thread);

    if (process->pid == run->processes.items[0].pid &&
        (thread->tid == process->pid || thread->task == 1))
        return false;
    return total && total / count >= (run->duration - run->start) / 2 &&
           thread->wall[STATE_RUNNING] < total / IDLE_PARTS &&
           thread->wall[STATE_RUNNABLE] < total / IDLE_RUNNABLE_PARTS &&
           thread->wall[STATE_CHILD] < total / 2 && thread->blamed < total / IDLE_BLAMED_PARTS;
}

static void find_idle_threads(struct run *run)
{
    struct intern_table names = {0};
    ARRAY(int64_t) excess = {0}; /* of each name's running time, over what idling allows */

    ARRAY_EACH (thread, run->threads) {
        const uint32_t name = intern_text(&names, thread->name);

        *ARRAY_AT(excess, name) +=
            thread->task ? thread->wall[STATE_RUNNING] - life_of(thread) / IDLE_PARTS : 0;
    }
    ARRAY_EACH (thread, run->threads) {
        const uint32_t name = intern_text(&names, thread->name);
        const bool is_in_doubt =
            thread->task && life_of(thread) / IDLE_PARTS / TELLING_SAMPLES < run->facts.cpu_period;

        thread->is_idle = has_idled(run, thread) && !(is_in_doubt && *ARRAY_AT(excess, name) > 0);
    }
    ARRAY_FREE(excess);
    intern_free(&names);
}

void blame_begin(struct loader *loader)
{
    struct run *run = loader->run;

    for (uint32_t i = 0; i < loader->surveyed_amounts.count; i++) {
        const struct blame_record *blame = interned_bytes(&loader->surveyed_blame, i);
        const int64_t amount = loader->surveyed_amounts.items[i];

        if (cause_of(loader, blame) == CAUSE_LIMIT)
            continue;
        add_amount(&catalog_thread(loader, blame->thread)->blamed, amount);
        if (blame->waiter)
            add_amount(&catalog_thread(loader, blame->waiter)->blamed, amount);
    }
    find_idle_threads(run);
    if (run->facts.profiles & PROFILE_WALL)
        builder_begin(loader, &loader->blame, RUN_BLAME, run->facts.wall_period);
}

static const char *lock_name(const struct loader *loader, int64_t lock)
{
    const struct frame_record *frame = catalog_find(loader, RECORD_FRAME, lock);
    struct stack_walk walk = {.next_line = frame ? frame->line : 0};

    return catalog_next_function(loader, &walk) ? walk.function : "";
}

static void add_blame(struct loader *loader, const struct record *record)
{
    const struct blame_record *blame = &record->blame;
    const enum wait_cause cause = cause_of(loader, blame);

    if (cause != CAUSE_LIMIT)
        builder_add_counted(
            loader, &loader->blame, RUN_BLAME,
            (struct sample_key){
                blame->thread, blame->stack, blame->labels, .extra_key = "cause",
                .extra_value = wait_cause_name(cause), .lock = lock_name(loader, blame->lock),
                .waiter = waiter_at(loader, blame->waiter_stack).function,
                .waiter_thread =
                    blame->waiter ? catalog_thread(loader, blame->waiter)->name : NULL},
            (struct counted){record->time, blame->count, blame->amount});
}

static size_t thread_index(struct loader *loader, int64_t id)
{
    const struct run_thread *thread = catalog_thread(loader, id);

    return (size_t)(thread - loader->run->threads.items);
}

static void add_wake(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;

    if (!is_amount(record->wake.duration) || run->wakes.count == MOST_WAKES ||
        record->wake.duration < (run->duration - run->start) / SHORTEST_WAKE_PARTS)
        return;

    const size_t waiter = thread_index(loader, record->wake.waiter),
                 waker = thread_index(loader, record->wake.waker);

    ARRAY_PUSH(run->wakes, (struct run_wake){waiter, waker, record->time, record->wake.duration});
}

/* The chain begins with the last function outside the user's own code. */
static void describe_stack(const struct loader *loader, int64_t stack, struct run_deadlock *member)
{
    size_t count = 0;

    for (struct stack_walk walk = {stack};
         count < DEADLOCK_FRAMES && catalog_next_function(loader, &walk);) {
        if (is_own(&walk) && count == 1) {
            member->file = walk.file;
            member->line = walk.line;
        }
        if (is_own(&walk) || !count)
            member->chain[count++] = walk.function;
        else if (count == 1 && !is_unnamed(walk.function))
            member->chain[0] = walk.function;
    }
}

static void add_deadlock(struct loader *loader, const struct deadlock_record *record)
{
    struct run *run = loader->run;
    const size_t thread = record->thread ? thread_index(loader, record->thread) : 0;
    size_t kept = 0;

    ARRAY_EACH (member, run->deadlocks)
        if (member->cycle != record->cycle || (record->thread && member->thread != thread))
            run->deadlocks.items[kept++] = *member;
    run->deadlocks.count = kept;
    if (!record->thread || kept == MOST_DEADLOCKED || (uint64_t)record->cause >= CAUSE_LIMIT ||
        !is_amount(record->since))
        return;

    struct run_deadlock member = {record->cycle,
                                  MIN(record->since, run->duration),
                                  thread,
                                  thread_index(loader, record->holder),
                                  (enum wait_cause)record->cause,
                                  lock_name(loader, record->lock),
                                  .file = ""};

    describe_stack(loader, record->stack, &member);
    ARRAY_PUSH(run->deadlocks, member);
}

void blame_replay(struct loader *loader, const struct record *record)
{
    if (record->type == RECORD_BLAME)
        add_blame(loader, record);
    else if (record->type == RECORD_WAKE)
        add_wake(loader, record);
    else if (record->type == RECORD_DEADLOCK)
        add_deadlock(loader, &record->deadlock);
}

void blame_end(struct loader *loader)
{
    loader->run->profiles[RUN_BLAME] = builder_end(&loader->blame);
    intern_free(&loader->waiter_stacks);
    intern_free(&loader->surveyed_blame);
    ARRAY_FREE(loader->waiters);
    ARRAY_FREE(loader->surveyed_amounts);
}
