#include "capture/sources/channel.h"

#include "capture/accounts/cpu.h"
#include "wire/gpu.h"
#include "wire/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* 4 MiB for up to four CPUs, and up to 64 MiB for more. */
enum { FEWEST_CELL_BITS = 16, MOST_CELL_BITS = 20, CELL_BITS_PER_CPU = 14, MAX_ANCESTORS = 1000 };

struct channel {
    struct shared_header *header;
    unsigned cell_bits;
    struct ring_reader reader;
    struct handover handover;
    struct request_key request_key;
    int memory_fd, doorbell_fd, listening_fd;
    pthread_t bell_ringer;
    _Atomic bool is_alive, is_closing;
};

/* Turns the futex, which agents can reach without a descriptor, into a descriptor to poll. The
 * kernel also clears `recorder_alive` when this thread ends, however that happens. */
static void *relay_doorbell(void *context)
{
    static struct robust_list_head list;
    static struct robust_list entry;
    struct channel *channel = context;
    struct shared_header *header = channel->header;

    pthread_setname_np(pthread_self(), "vigil-doorbell");
    entry.next = &list.list;
    list =
        (struct robust_list_head){{&entry}, (char *)&header->recorder_alive - (char *)&entry, NULL};
    syscall(SYS_set_robust_list, &list, sizeof list);
    atomic_store(&header->recorder_alive, (uint32_t)gettid());
    channel->is_alive = true;
    while (!channel->is_closing) {
        const uint32_t rung = atomic_load(&header->doorbell);

        if (rung)
            eventfd_write(channel->doorbell_fd, 1);
        syscall(SYS_futex, &header->doorbell, FUTEX_WAIT, rung, &(struct timespec){.tv_sec = 1});
    }
    return NULL;
}

bool channel_come_alive(struct channel *channel)
{
    if (pthread_create(&channel->bell_ringer, NULL, relay_doorbell, channel) != 0)
        return false;
    while (!channel->is_alive)
        sched_yield();
    return true;
}

static bool create_memory(struct channel *channel, const char *token)
{
    const size_t size = shared_size(channel->cell_bits);
    char name[sizeof SHARED_NAME_PREFIX + TOKEN_LENGTH];

    snprintf(name, sizeof name, SHARED_NAME_PREFIX "%s", token);
    channel->memory_fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (channel->memory_fd < 0 || ftruncate(channel->memory_fd, (off_t)size) != 0 ||
        fcntl(channel->memory_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return false;

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, channel->memory_fd, 0);

    channel->header = memory == MAP_FAILED ? NULL : memory;
    return channel->header;
}

/* Without it, only processes that change user or namespace lose the agent. */
static int listen_for_agents(const char *token)
{
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;
    const socklen_t length = handover_address(token, &address);

    if (fd < 0 ||
        (bind(fd, (struct sockaddr *)&address, length) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    close(fd);
    return -1;
}

struct channel *channel_open(const struct capture *capture, struct error *error)
{
    struct channel *channel = NEW(struct channel);
    unsigned long long random[4] = {(unsigned long long)clock_now(), (unsigned long long)getpid(),
                                    1};
    char token[TOKEN_LENGTH + 1];

    *channel =
        (struct channel){.cell_bits = FEWEST_CELL_BITS, .doorbell_fd = -1, .listening_fd = -1};
    while (channel->cell_bits < MOST_CELL_BITS &&
           1L << (channel->cell_bits - CELL_BITS_PER_CPU) < sysconf(_SC_NPROCESSORS_ONLN))
        channel->cell_bits++;
    if (getrandom(random, sizeof random, GRND_NONBLOCK) < 0)
        random[3] = hash_mix(random[2] = hash_mix(random[0]));
    snprintf(token, sizeof token, "%016llx%016llx", random[0], random[1]);
    if (!create_memory(channel, token)) {
        error_set(error, "%s",
                  errno == EFBIG ? "its shared memory is over the file-size limit (ulimit -f)"
                                 : strerror(errno));
        channel_close(channel);
        return NULL;
    }

    struct shared_header *header = channel->header;

    header->magic = SHARED_MAGIC;
    header->request_key = channel->request_key = (struct request_key){random[0], random[3]};
    header->cell_bits = channel->cell_bits;
    header->is_on_demand = capture->options.is_on_demand;
    header->heap_on = capture_wants(capture, PROFILE_HEAP) && !header->is_on_demand;
    header->gpu = (capture_wants(capture, PROFILE_GPU) ? GPU_TRACE : 0) |
                  (capture->options.gpu_instructions ? GPU_COUNT_INSTRUCTIONS : 0);
    header->fixed_heap_rate = (uint64_t)capture->options.heap_rate;
    pace_begin(&header->heap_pace, clock_now());
    header->pid_namespace = proc_pid_namespace(getpid());
    header->timer_period = capture->cpu_period;
    header->kernel_tick = capture->kernel_tick;
    /* A thread that outlives one recording must not find its old image number in the next. */
    header->last_image = (uint32_t)random[2];
    channel->reader.ring = shared_ring(header, channel->cell_bits);
    channel->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    channel->listening_fd = listen_for_agents(token);
    snprintf(channel->handover.session, sizeof channel->handover.session, "%d:%d:%s", getpid(),
             channel->memory_fd, token);
    return channel;
}

void channel_close(struct channel *channel)
{
    const int fds[] = {channel->memory_fd, channel->doorbell_fd, channel->listening_fd};

    if (channel->is_alive) {
        channel->is_closing = true;
        atomic_fetch_add(&channel->header->doorbell, 1);
        syscall(SYS_futex, &channel->header->doorbell, FUTEX_WAKE, INT32_MAX);
        pthread_join(channel->bell_ringer, NULL);
        atomic_store(&channel->header->recorder_alive, 0);
    }
    if (channel->header)
        munmap(channel->header, shared_size(channel->cell_bits));
    for (size_t i = 0; i < COUNT(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    free(channel);
}

const char *channel_session(const struct channel *channel)
{
    return channel->handover.session;
}

struct request_key channel_request_key(const struct channel *channel)
{
    return channel->request_key;
}

bool channel_hand_over(const struct channel *channel, int socket)
{
    return handover_send(socket, &channel->handover, channel->memory_fd);
}

void channel_start_timers(struct channel *channel)
{
    channel->header->timers_on = true;
}

void channel_confirm_files(struct channel *channel)
{
    channel->header->files_written = true;
}

void channel_release_owner(struct channel *channel)
{
    channel->header->outlives_owner = true;
}

int channel_doorbell_fd(const struct channel *channel)
{
    return channel->doorbell_fd;
}

int channel_listening_fd(const struct channel *channel)
{
    return channel->listening_fd;
}

void channel_answer_doorbell(struct channel *channel)
{
    eventfd_t count;

    eventfd_read(channel->doorbell_fd, &count);
    atomic_store(&channel->header->doorbell, 0);
}

static bool belongs_to_tree(const struct capture *capture, pid_t pid)
{
    struct task_stat stat;

    for (int i = 0; i < MAX_ANCESTORS && pid > 0; i++, pid = stat.parent) {
        if (tree_process(capture->tree, pid) || (i > 0 && pid == getpid()))
            return true;
        if (!proc_stat(pid, pid, &stat))
            break;
    }
    return false;
}

void channel_answer_requests(struct capture *capture)
{
    for (int i = 0, fd;
         i < 64 && (fd = accept4(capture->channel->listening_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         i++) {
        struct ucred peer;
        socklen_t size = sizeof peer;

        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
            belongs_to_tree(capture, peer.pid))
            channel_hand_over(capture->channel, fd);
        close(fd);
    }
}

const struct message *channel_peek(struct channel *channel, size_t *size)
{
    return ring_peek(&channel->reader, size);
}

void channel_consume(struct channel *channel)
{
    ring_consume(&channel->reader);
}

static bool is_thread_alive(uint32_t tid)
{
    struct task_stat stat;

    return proc_stat((pid_t)tid, (pid_t)tid, &stat) && !stat.is_ending;
}

void channel_tend(struct capture *capture, int64_t now)
{
    struct channel *channel = capture->channel;
    const uint64_t lost_cpu = atomic_exchange(&channel->header->lost_cpu, 0);

    ring_expire(&channel->reader, now, is_thread_alive);
    capture->accounts->lost += (int64_t)MIN(lost_cpu, (uint64_t)(3600 * SECOND));
    if (channel->reader.stalled)
        capture_warn(capture, "stalled",
                     "A thread was stopped for over a second in the middle of a message to Vigil, "
                     "so a few samples may be missing.");
    else if (channel->reader.damaged || channel->header->magic != SHARED_MAGIC)
        capture_warn(
            capture, "scribble",
            "The program overwrote the memory that it shares with Vigil, so some samples are "
            "missing. That points to a stray write in the program.");
    else if (atomic_load(&channel->header->lost_messages))
        capture_warn(
            capture, "lost messages",
            "The recorder stood still for seconds, and the program went on without it: some "
            "allocations and frees are missing.");
}

struct allocation_totals channel_allocation_totals(struct channel *channel)
{
    return channel ? shared_allocation_totals(channel->header) : (struct allocation_totals){0};
}

void channel_release_slots(struct channel *channel, uint32_t image)
{
    const struct thread_slot *slots = shared_slots(channel->header);

    for (size_t i = shared_slots_reached(channel->header); i-- > 0;)
        if (atomic_load_explicit(&slots[i].image, memory_order_relaxed) == image)
            shared_release_slot(channel->header, i);
}

void channel_note_damage(struct channel *channel)
{
    channel->reader.damaged++;
}
