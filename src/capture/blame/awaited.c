/* A stripped or static program has no names to tell a mutex from a condition. So a futex is taken
 * for a lock only if the memory around it has a lock's form and names a live thread as the owner.
 */
#include "capture/blame/awaited.h"

#include "base/text/escape.h"
#include "capture/tasks/discovery.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { LOCK_WITH_WAITERS = 2, WRITE_PHASE_WITH_WAITERS = 3, LOCK_PI_WITH_CLOCK = 13 };

static struct awaited awaited_futex(const uint64_t arguments[6])
{
    const unsigned command = arguments[1] & (unsigned)FUTEX_CMD_MASK;
    const bool inherits = command == FUTEX_LOCK_PI || command == LOCK_PI_WITH_CLOCK;

    if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && !inherits)
        return (struct awaited){0};
    return (struct awaited){AWAITS_FUTEX,
                            (arguments[3] ? AWAITED_TIMED : 0) |
                                (arguments[1] & FUTEX_PRIVATE_FLAG ? 0 : AWAITED_SHARED),
                            arguments[0], inherits ? FUTEX_WAITERS : (uint32_t)arguments[2]};
}

static struct awaited awaited_child(int64_t pid)
{
    return (struct awaited){AWAITS_CHILD, 0, (uint64_t)MAX(pid, 0)};
}

static struct awaited awaited_by_poll(const struct thread *thread, uint64_t list)
{
    struct pollfd entry;
    struct statx info;
    char path[96];

    if (process_read_memory(thread->tid, list, &entry, sizeof entry) != sizeof entry)
        return (struct awaited){0};
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->tid, entry.fd);
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &info) != 0)
        return (struct awaited){0};

    struct awaited awaited = awaited_by_descriptor(entry.events & POLLOUT ? "write" : "read",
                                                   info.stx_mode, info.stx_ino, entry.fd);

    awaited.flags |= AWAITED_TIMED;
    return awaited;
}

struct awaited awaited_by_call(const struct thread *thread, const char *call,
                               const uint64_t arguments[6])
{
    if (!call)
        return (struct awaited){0};
    if (strcmp(call, "futex") == 0)
        return awaited_futex(arguments);
    if (strcmp(call, "wait4") == 0)
        return awaited_child((pid_t)arguments[0]);
    if (strcmp(call, "waitid") == 0)
        return awaited_child(arguments[0] == P_PID ? (pid_t)arguments[1] : 0);
    /* So shells, make and ninja wait for SIGCHLD: with a mask, and with no time limit. */
    if (strcmp(call, "rt_sigsuspend") == 0 ||
        (strcmp(call, "ppoll") == 0 && !arguments[2] && arguments[3]) ||
        (strcmp(call, "pselect6") == 0 && !arguments[4] && arguments[5]))
        return (struct awaited){AWAITS_CHILD, AWAITED_PERHAPS};
    if ((strcmp(call, "poll") == 0 || strcmp(call, "ppoll") == 0) && (uint32_t)arguments[1] == 1)
        return awaited_by_poll(thread, arguments[0]);
    return (struct awaited){0};
}

struct awaited awaited_by_descriptor(const char *call, mode_t mode, uint64_t inode, int fd)
{
    const bool writes = strstr(call, "write") || text_starts_with(call, "send");
    const bool reads = text_starts_with(call, "read") || text_starts_with(call, "recv");

    if ((!reads && !writes) || (!S_ISFIFO(mode) && !S_ISSOCK(mode)))
        return (struct awaited){0};
    return (struct awaited){S_ISFIFO(mode) ? AWAITS_PIPE : AWAITS_SOCKET,
                            writes ? AWAITED_TO_WRITE : 0, inode, (uint32_t)fd};
}

/* A robust or inheriting mutex, and any of musl's, keeps its owner in the futex itself. */
static bool has_owner_inside(const struct awaited *futex)
{
    return futex->value & FUTEX_WAITERS && futex->value != UINT32_MAX;
}

bool futex_may_be_lock(const struct awaited *futex)
{
    return futex->flags & AWAITED_GIL || futex->value == LOCK_WITH_WAITERS ||
           futex->value == WRITE_PHASE_WITH_WAITERS || has_owner_inside(futex);
}

static struct thread *thread_named(struct capture *capture, const struct thread *waiter,
                                   const struct awaited *futex, uint32_t tid)
{
    if (!tid || tid > FUTEX_TID_MASK)
        return NULL;

    struct thread *thread = waiter->process->is_foreign
                                ? known_foreign_thread(waiter->process, (pid_t)tid)
                                : tree_thread(capture->tree, (pid_t)tid);

    /* The child of a fork inherits its parent's locks, owners and all. */
    return thread && (thread->process == waiter->process || futex->flags & AWAITED_SHARED) ? thread
                                                                                           : NULL;
}

/* glibc's forms, which are part of its ABI. */
struct glibc_mutex {
    uint32_t lock, count, owner, users, kind;
};

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, unused[2], writer, is_shared;
};

enum { MUTEX_KIND_LIMIT = 1 << 10, MOST_USERS = 1 << 22, WRITE_PHASE = 1, WRITE_LOCKED = 2 };

static bool read_whole(const struct thread *thread, uint64_t address, void *into, size_t size)
{
    return process_read_memory(thread->tid, address, into, size) == (ssize_t)size;
}

static struct thread *rwlock_writer(struct capture *capture, const struct thread *waiter,
                                    const struct awaited *futex, uint64_t address)
{
    struct glibc_rwlock lock;

    if (address % sizeof(uint64_t) || !read_whole(waiter, address, &lock, sizeof lock) ||
        (~lock.readers & (WRITE_PHASE | WRITE_LOCKED)) || lock.unused[0] || lock.unused[1] ||
        lock.is_shared > 1)
        return NULL;
    return thread_named(capture, waiter, futex, lock.writer);
}

struct holding futex_holding(struct capture *capture, struct thread *waiter,
                             const struct awaited *futex)
{
    const uint64_t rwlock =
        (futex->key & -(uint64_t)sizeof(uint64_t)) - offsetof(struct glibc_rwlock, phase_futex);
    struct thread *holder = NULL;
    struct glibc_mutex mutex;

    if (futex->flags & AWAITED_GIL) {
        pid_t tid = 0;

        runtimes_is_gil(waiter, futex->key, &tid);
        holder = thread_named(capture, waiter, futex, (uint32_t)tid);
        return (struct holding){CAUSE_GIL, 0, holder == waiter ? NULL : holder};
    }
    if (has_owner_inside(futex)) {
        if (read_whole(waiter, futex->key, &mutex.lock, sizeof mutex.lock) &&
            (holder = thread_named(capture, waiter, futex, mutex.lock & FUTEX_TID_MASK)))
            return (struct holding){CAUSE_MUTEX, futex->key, holder};
        if (futex->value == (FUTEX_WAITERS | EBUSY)) /* musl's plain mutex */
            return (struct holding){CAUSE_MUTEX, futex->key & -(uint64_t)sizeof(uint64_t)};
    }
    if (futex->value == LOCK_WITH_WAITERS && read_whole(waiter, futex->key, &mutex, sizeof mutex) &&
        mutex.lock - 1 < LOCK_WITH_WAITERS && mutex.users - 1 < MOST_USERS &&
        mutex.kind < MUTEX_KIND_LIMIT &&
        (holder = thread_named(capture, waiter, futex, mutex.owner)))
        return (struct holding){CAUSE_MUTEX, futex->key, holder};
    if (futex->value == WRITE_PHASE_WITH_WAITERS &&
        (holder = rwlock_writer(capture, waiter, futex, rwlock)))
        return (struct holding){CAUSE_RWLOCK, rwlock, holder};
    /* The kernel clears a thread's id at its end, and wakes that word as a shared futex. */
    if (futex->flags & AWAITED_SHARED &&
        (holder = thread_named(capture, waiter, futex, (uint32_t)futex->value)) &&
        holder->process == waiter->process && holder != waiter)
        return (struct holding){CAUSE_JOIN, 0, holder};
    return (struct holding){CAUSE_FUTEX, futex->key};
}
