#include "capture/blame/releases.h"

#include "capture/sources/channel.h"
#include "capture/stacks/message_stacks.h"
#include "capture/stacks/stacks.h"
#include "unwind/rules.h"

/* A collision only makes one wait's cause unknown. */
enum { REMEMBERED = 4096, ANY_PROCESS = 0 };

struct releases {
    struct release latest[REMEMBERED];
    int64_t serial;
    struct unwound completed;
};

static size_t place_of(pid_t pid, uint64_t key)
{
    return hash_mix(key ^ (uint64_t)pid << 48) % REMEMBERED;
}

struct releases *releases_new(void)
{
    return NEW(struct releases);
}

void releases_watch(struct capture *capture, const struct thread *waiter,
                    const struct awaited *futex)
{
    const struct process *process = waiter->process;
    struct shared_header *header =
        process->image ? channel_memory(capture->channel, process->memory) : NULL;

    if (!header || futex->flags & AWAITED_GIL)
        return;

    const uint64_t key = watch_key(futex->key);
    _Atomic uint64_t *slot = watch_slot(&header->watches, key);
    const uint64_t old = *slot;
    const uint64_t watch =
        (old >> WATCH_BITS == key ? old : key << WATCH_BITS) |
        (futex->flags & AWAITED_SHARED ? WATCHED_BY_ALL : watch_bit(process->image));

    if (watch != old)
        *slot = watch;
}

/* A function that ends with an unlock jumps to it, and so has left the stack. Its caller's call
 * still names it. Where there was no such jump, this adds the unlock's own stub. */
static int64_t with_callee(struct capture *capture, struct process *process, int64_t stack)
{
    const struct unwind_source *code = address_space_rules(process->space);
    const struct unwound *unwound = stacks_latest(capture->stacks, stack);
    struct unwound *completed = &capture->releases->completed;
    size_t caller = 0;
    uint64_t callee = 0;

    if (!unwound || runtimes_interpret(capture, process))
        return stack;
    while (caller < unwound->count && unwound->frames[caller].position >= process->agent_start &&
           unwound->frames[caller].position < process->agent_end)
        caller++;
    if (!caller || caller == unwound->count ||
        !code->ask->follows_call(code, unwound->frames[caller].position + 1, &callee) || !callee)
        return stack;
    memcpy(completed, unwound,
           offsetof(struct unwound, frames) + unwound->count * sizeof unwound->frames[0]);
    completed->frames[caller - 1].position = callee;
    return stacks_add(capture->stacks, process, completed, caller - 1);
}

bool releases_add(struct capture *capture, struct thread *thread,
                  const struct stack_message *message, const void *tail, int64_t time)
{
    static const enum wait_cause causes[] = {
        [WOKEN_FUTEX] = CAUSE_FUTEX,         [WOKEN_MUTEX] = CAUSE_MUTEX,
        [WOKEN_RWLOCK] = CAUSE_RWLOCK,       [WOKEN_CONDITION] = CAUSE_CONDITION,
        [WOKEN_SEMAPHORE] = CAUSE_SEMAPHORE,
    };
    struct releases *releases = capture->releases;

    if (message->wake.kind >= COUNT(causes))
        return false;

    const struct wait *wait = wall_current_wait(thread);
    const bool has_slept = wait && watch_key(wait->awaited.key) != watch_key(message->wake.futex);
    const struct release release = {
        message->wake.lock,
        watch_key(message->wake.futex),
        message->wake.is_shared ? ANY_PROCESS : thread->process->pid,
        thread->tid,
        causes[message->wake.kind],
        ++releases->serial,
        {thread->id,
         with_callee(capture, thread->process, message_stack(capture, thread, message, tail)),
         thread->labels},
        has_slept ? wait->stack : 0,
        has_slept ? time - thread->idle_since : 0};

    releases->latest[place_of(release.pid, release.key)] = release;
    return true;
}

int64_t releases_serial(const struct releases *releases)
{
    return releases->serial;
}

const struct release *releases_find(const struct releases *releases, const struct thread *waiter,
                                    const struct awaited *futex, int64_t after)
{
    const pid_t pid = futex->flags & AWAITED_SHARED ? ANY_PROCESS : waiter->process->pid;
    const uint64_t key = watch_key(futex->key);
    const struct release *release = &releases->latest[place_of(pid, key)];

    return release->serial > after && release->pid == pid && release->key == key &&
                   (release->cause != CAUSE_FUTEX || release->lock == futex->key)
               ? release
               : NULL;
}
