#include "capture/sources/shared_memory.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KEEPER_STACK = 256 << 10 };

/* Turns the futex, which agents can reach without a descriptor, into a descriptor to poll. The
 * kernel also clears `recorder_alive` when this thread ends, however that happens. */
static void *keep(void *context)
{
    static _Thread_local struct robust_list_head list;
    static _Thread_local struct robust_list entry;
    struct shared_memory *memory = context;
    struct shared_header *header = memory->header;

    pthread_setname_np(pthread_self(), "vigil-doorbell");
    entry.next = &list.list;
    list =
        (struct robust_list_head){{&entry}, (char *)&header->recorder_alive - (char *)&entry, NULL};
    syscall(SYS_set_robust_list, &list, sizeof list);
    atomic_store(&header->recorder_alive, (uint32_t)gettid());
    memory->is_alive = true;
    for (uint32_t rung; (rung = atomic_load(&header->doorbell)), !memory->is_closing;) {
        if (rung)
            eventfd_write(memory->doorbell_fd, 1);
        syscall(SYS_futex, &header->doorbell, FUTEX_WAIT, rung, &(struct timespec){.tv_sec = 1});
    }
    return NULL;
}

bool shared_memory_come_alive(struct shared_memory *memory)
{
    pthread_attr_t small;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, KEEPER_STACK);

    const int error = pthread_create(&memory->keeper, &small, keep, memory);

    pthread_attr_destroy(&small);
    while (!error && !memory->is_alive)
        sched_yield();
    return !error;
}

/* A lock belongs to an open file, which a mapping keeps open. So the recorder opens the file anew
 * for itself, and can take the lock only once every process has let go of theirs. */
static bool set_apart(struct shared_memory *memory, int *theirs)
{
    char path[32];

    *theirs = memory->fd;
    snprintf(path, sizeof path, "/proc/self/fd/%d", *theirs);
    memory->fd = open(path, O_RDWR | O_CLOEXEC);
    return memory->fd >= 0 && flock(*theirs, LOCK_SH) == 0 && fchmod(*theirs, 0) == 0;
}

struct shared_memory *shared_memory_new(const char *name, unsigned cell_bits, int doorbell_fd,
                                        int *theirs)
{
    struct shared_memory *memory = NEW(struct shared_memory);
    void *mapped = MAP_FAILED;

    memory->doorbell_fd = doorbell_fd;
    memory->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory->fd >= 0 && ftruncate(memory->fd, (off_t)shared_size(cell_bits)) == 0 &&
        fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        (!theirs || set_apart(memory, theirs)))
        mapped =
            mmap(NULL, shared_size(cell_bits), PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, 0);
    if (mapped == MAP_FAILED) {
        const int cause = errno;

        shared_memory_free(memory);
        errno = cause;
        return NULL;
    }
    memory->header = mapped;
    memory->header->magic = SHARED_MAGIC;
    memory->header->cell_bits = cell_bits;
    memory->reader.ring = shared_ring(memory->header, cell_bits);
    return memory;
}

void shared_memory_free(struct shared_memory *memory)
{
    if (memory->is_alive) {
        memory->is_closing = true;
        atomic_fetch_add(&memory->header->doorbell, 1);
        syscall(SYS_futex, &memory->header->doorbell, FUTEX_WAKE, INT32_MAX);
        pthread_join(memory->keeper, NULL);
        atomic_store(&memory->header->recorder_alive, 0);
    }
    if (memory->header)
        munmap(memory->header, shared_size(memory->reader.ring.cell_bits));
    if (memory->fd >= 0)
        close(memory->fd);
    free(memory);
}

bool shared_memory_is_deserted(const struct shared_memory *memory)
{
    return flock(memory->fd, LOCK_EX | LOCK_NB) == 0;
}
