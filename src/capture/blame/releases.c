#include "capture/blame/releases.h"

#include "capture/sources/channel.h"
#include "capture/stacks/message_stacks.h"

/* A collision only makes one wait's cause unknown. */
enum { REMEMBERED = 4096, ANY_PROCESS = 0 };

struct releases {
    struct release latest[REMEMBERED];
    int64_t serial;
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

bool releases_add(struct capture *capture, struct thread *thread,
                  const struct stack_message *message, const void *tail)
{
    static const enum wait_cause causes[] = {
        [WOKEN_FUTEX] = CAUSE_FUTEX,         [WOKEN_MUTEX] = CAUSE_MUTEX,
        [WOKEN_RWLOCK] = CAUSE_RWLOCK,       [WOKEN_CONDITION] = CAUSE_CONDITION,
        [WOKEN_SEMAPHORE] = CAUSE_SEMAPHORE,
    };
    struct releases *releases = capture->releases;

    if (message->wake.kind >= COUNT(causes))
        return false;

    const struct release release = {
        message->wake.lock,
        watch_key(message->wake.futex),
        message->wake.is_shared ? ANY_PROCESS : thread->process->pid,
        thread->tid,
        causes[message->wake.kind],
        ++releases->serial,
        {thread->id, message_stack(capture, thread, message, tail), thread->labels}};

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
