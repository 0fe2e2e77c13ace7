#include "capture/sources/channel.h"

#include "base/duty.h"
#include "capture/accounts/cpu.h"
#include "capture/sources/shared_memory.h"
#include "wire/gpu.h"
#include "wire/handover.h"
#include "wire/system/rights.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#define SWEEP_INTERVAL (50 * MILLISECOND)

/* The first ring has 4 MiB for up to four CPUs, and up to 64 MiB for more. The others mostly serve
 * one process each. */
enum { FEWEST_CELL_BITS = 16, MOST_CELL_BITS = 20, MOST_LATER_BITS = 18, CELL_BITS_PER_CPU = 14 };
enum { MAX_ANCESTORS = 1000, MOST_MEMORIES = 8192, SWEEP_DUTY = 100, LASTING_SOCKET = 2 };

typedef ARRAY(struct shared_memory *) memory_list;

struct channel {
    memory_list memories; /* The first is for those with the recorder's own rights. */
    memory_list unread;   /* those that may have a message in this round */
    struct shared_memory *peeked;
    struct allocation_totals retired; /* of the memories that are gone */
    struct session_name session;
    char session_text[SESSION_TEXT_SIZE];
    struct request_key request_key;
    bool has_timers, has_timers_for_interpreters, offers_perf, outlives_owner;
    int doorbell_fd, door_fd;
    int listening_fds[CHANNEL_SOCKETS];
    int64_t next_sweep;
    uint32_t last_number;
};

static struct shared_memory *add_memory(const struct capture *capture, struct channel *channel,
                                        int *theirs)
{
    unsigned cell_bits = FEWEST_CELL_BITS;
    struct sockaddr_un named;

    while (cell_bits < (theirs ? MOST_LATER_BITS : MOST_CELL_BITS) &&
           1L << (cell_bits - CELL_BITS_PER_CPU) < sysconf(_SC_NPROCESSORS_ONLN))
        cell_bits++;
    handover_address(channel->session.token, &named);

    struct shared_memory *memory =
        shared_memory_new(named.sun_path + 1, cell_bits, channel->doorbell_fd, theirs);

    if (!memory)
        return NULL;

    struct shared_header *header = memory->header;

    header->request_key = channel->request_key;
    header->is_on_demand = capture->options.is_on_demand;
    header->heap_on = capture_wants(capture, PROFILE_HEAP) && !header->is_on_demand;
    header->wants_scan = capture_wants(capture, PROFILE_LOST);
    header->gpu = (capture_wants(capture, PROFILE_GPU) ? GPU_TRACE : 0) |
                  (capture->options.gpu_instructions ? GPU_COUNT_INSTRUCTIONS : 0);
    header->fixed_heap_rate = (uint64_t)capture->options.heap_rate;
    header->pid_namespace = proc_pid_namespace(getpid());
    header->timer_period = capture->cpu_period;
    header->kernel_tick = capture->kernel_tick;
    header->timers_on = channel->has_timers;
    header->timers_for_interpreters = channel->has_timers_for_interpreters;
    header->offers_perf = channel->offers_perf;
    header->outlives_owner = channel->outlives_owner;
    /* No other memory, of this recording or the next, is likely to give out the same numbers. */
    header->last_image = (uint32_t)hash_mix(channel->request_key.secret ^ (uint64_t)clock_now());
    pace_begin(&header->heap_pace, clock_now());
    if (channel->memories.count)
        pace_take_over(&header->heap_pace,
                       &channel->memories.items[channel->memories.count - 1]->header->heap_pace);
    memory->number = ++channel->last_number;
    ARRAY_PUSH(channel->memories, memory);
    return memory;
}

static int listen_at(const struct sockaddr_un *address, socklen_t length)
{
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 ||
        (bind(fd, (const struct sockaddr *)address, length) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    close(fd);
    return -1;
}

/* An abstract socket is closed to other network namespaces. A file is not, and /proc still leads to
 * it once it has been removed. */
static void listen_for_agents(struct channel *channel)
{
    struct sockaddr_un abstract, file;

    channel->listening_fds[0] =
        listen_at(&abstract, handover_address(channel->session.token, &abstract));
    handover_path(channel->session.token, &file);
    if ((channel->listening_fds[1] = listen_at(&file, sizeof file)) < 0)
        return;
    channel->door_fd = open(file.sun_path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    unlink(file.sun_path);
}

/* From another user namespace /proc is closed too. Whoever makes one asks for a memory first, so
 * most runs leave no file in /tmp. */
static void listen_for_sandboxes(struct channel *channel)
{
    struct sockaddr_un file;

    handover_path(channel->session.token, &file);
    if (channel->listening_fds[LASTING_SOCKET] < 0)
        channel->listening_fds[LASTING_SOCKET] = listen_at(&file, sizeof file);
}

struct channel *channel_open(const struct capture *capture, struct error *error)
{
    struct channel *channel = NEW(struct channel);
    const struct rights rights = rights_read();
    uint64_t random[4] = {(uint64_t)clock_now(), (uint64_t)getpid()};

    if (getrandom(random, sizeof random, GRND_NONBLOCK) < 0)
        random[2] = hash_mix(random[0]);
    *channel = (struct channel){
        .session = {(uint64_t)getpid(), .token = {random[0], random[1]}, .secret = random[3],
                    .rights = rights_fingerprint(rights), .filters = rights.filters},
        .request_key = {random[0], random[2]},
        .doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .door_fd = -1,
        .listening_fds = {-1, -1, -1}};
    if (!add_memory(capture, channel, NULL)) {
        error_set(error, "%s",
                  errno == EFBIG ? "its shared memory is over the file-size limit (ulimit -f)"
                                 : strerror(errno));
        channel_close(channel);
        return NULL;
    }
    listen_for_agents(channel);
    channel->session.memory_fd = (uint64_t)channel->memories.items[0]->fd;
    channel->session.door_fd = (uint64_t)channel->door_fd;
    session_name_print(&channel->session, channel->session_text);
    ARRAY_PUSH(channel->unread, channel->memories.items[0]);
    return channel;
}

bool channel_come_alive(struct channel *channel)
{
    return shared_memory_come_alive(channel->memories.items[0]);
}

void channel_close(struct channel *channel)
{
    const int fds[] = {channel->doorbell_fd, channel->door_fd, channel->listening_fds[0],
                       channel->listening_fds[1], channel->listening_fds[LASTING_SOCKET]};
    struct sockaddr_un file;

    handover_path(channel->session.token, &file);
    if (channel->listening_fds[LASTING_SOCKET] >= 0)
        unlink(file.sun_path);
    ARRAY_EACH (memory, channel->memories)
        shared_memory_free(*memory);
    for (size_t i = 0; i < COUNT(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    ARRAY_FREE(channel->memories);
    ARRAY_FREE(channel->unread);
    free(channel);
}

const char *channel_session(const struct channel *channel)
{
    return channel->session_text;
}

struct request_key channel_request_key(const struct channel *channel)
{
    return channel->request_key;
}

bool channel_hand_over(const struct channel *channel, int socket)
{
    return handover_send(socket, &(struct handover){0, channel->session},
                         channel->memories.items[0]->fd);
}

void channel_start_timers(struct channel *channel)
{
    channel->has_timers = true;
    ARRAY_EACH (memory, channel->memories)
        (*memory)->header->timers_on = true;
}

void channel_start_timers_for_interpreters(struct channel *channel)
{
    channel->has_timers_for_interpreters = true;
    ARRAY_EACH (memory, channel->memories)
        (*memory)->header->timers_for_interpreters = true;
}

void channel_offer_perf(struct channel *channel, bool is_offered)
{
    channel->offers_perf = is_offered;
    ARRAY_EACH (memory, channel->memories)
        (*memory)->header->offers_perf = is_offered;
}

void channel_confirm_files(struct channel *channel)
{
    ARRAY_EACH (memory, channel->memories)
        (*memory)->header->files_written = true;
}

void channel_release_owner(struct channel *channel)
{
    channel->outlives_owner = true;
    ARRAY_EACH (memory, channel->memories)
        (*memory)->header->outlives_owner = true;
}

bool channel_has_forks_under_way(const struct channel *channel)
{
    ARRAY_EACH (memory, channel->memories)
        if ((*memory)->header->forks_under_way)
            return true;
    return false;
}

int channel_doorbell_fd(const struct channel *channel)
{
    return channel->doorbell_fd;
}

int channel_listening_fd(const struct channel *channel, size_t which)
{
    return channel->listening_fds[which];
}

void channel_answer_doorbell(struct channel *channel)
{
    eventfd_t count;

    eventfd_read(channel->doorbell_fd, &count);
    ARRAY_EACH (memory, channel->memories)
        atomic_store(&(*memory)->header->doorbell, 0);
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

int channel_take_request(struct capture *capture, size_t which)
{
    const int fd = accept4(capture->channel->listening_fds[which], NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (fd < 0 || (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                   belongs_to_tree(capture, peer.pid)))
        return fd;
    close(fd);
    return -1;
}

void channel_answer_request(struct capture *capture, int request)
{
    struct channel *channel = capture->channel;
    int theirs = -1;
    struct shared_memory *memory =
        channel->memories.count < MOST_MEMORIES ? add_memory(capture, channel, &theirs) : NULL;

    listen_for_sandboxes(channel);
    if (memory)
        ARRAY_PUSH(channel->unread, memory);
    if (memory && shared_memory_come_alive(memory))
        handover_send(request, &(struct handover){0, channel->session}, theirs);
    if (theirs >= 0)
        close(theirs);
    close(request);
}

const struct message *channel_peek(struct channel *channel, size_t *size)
{
    const struct message *oldest = NULL;

    for (size_t i = channel->unread.count; i-- > 0;) {
        struct shared_memory *memory = channel->unread.items[i];
        size_t its_size;
        const struct message *message = ring_peek(&memory->reader, &its_size);

        if (!message) {
            channel->unread.items[i] = channel->unread.items[--channel->unread.count];
        } else if (!oldest || message->time < oldest->time) {
            oldest = message;
            *size = its_size;
            channel->peeked = memory;
        }
    }
    return oldest;
}

bool channel_has_messages(const struct channel *channel)
{
    ARRAY_EACH (memory, channel->memories)
        if (!ring_is_read(&(*memory)->reader))
            return true;
    return false;
}

void channel_consume(struct channel *channel)
{
    ring_consume(&channel->peeked->reader);
}

void channel_answer(struct channel *channel, uint32_t ticket)
{
    if (channel->peeked)
        channel->peeked->header->answered[ticket % ANSWER_PLACES] = ticket;
}

uint32_t channel_peeked_memory(const struct channel *channel)
{
    return channel && channel->peeked ? channel->peeked->number : 0;
}

struct shared_header *channel_memory(const struct channel *channel, uint32_t number)
{
    for (size_t i = 0; number && channel && i < channel->memories.count; i++)
        if (channel->memories.items[i]->number == number)
            return channel->memories.items[i]->header;
    return NULL;
}

void channel_note_damage(struct channel *channel)
{
    channel->peeked->reader.damaged++;
}

static bool is_thread_alive(uint32_t tid)
{
    struct task_stat stat;

    return proc_stat((pid_t)tid, (pid_t)tid, &stat) && !stat.is_ending;
}

static void tend(struct capture *capture, struct shared_memory *memory, int64_t now)
{
    const uint64_t lost_cpu = atomic_exchange(&memory->header->lost_cpu, 0);

    ring_expire(&memory->reader, now, is_thread_alive);
    /* An agent takes the offer back if it gets no answer. */
    if (memory->header->offers_perf != capture->channel->offers_perf)
        memory->header->offers_perf = capture->channel->offers_perf;
    capture->accounts->lost += (int64_t)MIN(lost_cpu, (uint64_t)(3600 * SECOND));
    if (memory->reader.stalled)
        capture_warn(capture, "stalled",
                     "A thread was stopped for over a second in the middle of a message to Vigil, "
                     "so a few samples may be missing.");
    else if (memory->reader.damaged || memory->header->magic != SHARED_MAGIC)
        capture_warn(
            capture, "scribble",
            "The program overwrote the memory that it shares with Vigil, so some samples are "
            "missing. That points to a stray write in the program.");
    else if (atomic_load(&memory->header->lost_messages))
        capture_warn(
            capture, "lost messages",
            "The recorder stood still for seconds, and the program went on without it: some "
            "allocations and frees are missing.");
}

static void add_totals(struct allocation_totals *sum, struct shared_memory *memory)
{
    const struct allocation_totals totals = shared_allocation_totals(memory->header);

    sum->objects += totals.objects;
    sum->bytes += totals.bytes;
}

/* The newest is kept for its pace. */
static void sweep(struct channel *channel)
{
    memory_list *all = &channel->memories;
    size_t kept = 1, size;

    for (size_t i = 1; i < all->count; i++) {
        struct shared_memory *memory = all->items[i];

        if (i + 1 < all->count && shared_memory_is_deserted(memory) &&
            !ring_peek(&memory->reader, &size)) {
            add_totals(&channel->retired, memory);
            shared_memory_free(memory);
        } else {
            all->items[kept++] = memory;
        }
    }
    all->count = kept;
}

void channel_tend(struct capture *capture, int64_t now)
{
    struct channel *channel = capture->channel;

    ARRAY_EACH (memory, channel->memories)
        tend(capture, *memory, now);
    if (now >= channel->next_sweep && channel->memories.count > 2) {
        const int64_t began = duty_begin();

        sweep(channel);
        channel->next_sweep =
            MIN(MAX(now + SWEEP_INTERVAL, duty_due(now, began, SWEEP_DUTY)), now + SECOND);
    }
    channel->peeked = NULL;
    channel->unread.count = 0;
    ARRAY_EACH (memory, channel->memories)
        ARRAY_PUSH(channel->unread, *memory);
}

struct allocation_totals channel_allocation_totals(struct channel *channel,
                                                   const struct allocation_totals *told)
{
    struct allocation_totals sum = told ? *told : (struct allocation_totals){0};

    if (!channel)
        return sum;
    sum.objects += channel->retired.objects;
    sum.bytes += channel->retired.bytes;
    ARRAY_EACH (memory, channel->memories)
        if (!told || *memory != channel->peeked)
            add_totals(&sum, *memory);
    return sum;
}

struct shared_header *channel_header(const struct channel *channel, size_t index)
{
    return index < channel->memories.count ? channel->memories.items[index]->header : NULL;
}

void channel_release_slots(struct channel *channel, uint32_t image)
{
    ARRAY_EACH (memory, channel->memories) {
        struct shared_header *header = (*memory)->header;

        for (size_t i = shared_slots_reached(header); i-- > 0;)
            if (atomic_load_explicit(&shared_slots(header)[i].image, memory_order_relaxed) == image)
                shared_release_slot(header, i);
    }
}
