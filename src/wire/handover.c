#include "wire/handover.h"

#include "base/clock.h"
#include "wire/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RECORDER_ANSWER_MS = 1000 };

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

socklen_t handover_address(const char *token, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1) +
           (socklen_t)snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                               SHARED_NAME_PREFIX "%.*s", TOKEN_LENGTH, token);
}

bool handover_send(int socket, const struct handover *handover, int fd)
{
    union descriptor_space space = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec body = {(void *)handover, sizeof *handover};
    const struct msghdr message = {.msg_iov = &body,
                                   .msg_iovlen = 1,
                                   .msg_control = fd >= 0 ? &space : NULL,
                                   .msg_controllen = fd >= 0 ? sizeof space : 0};

    memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof *handover;
}

int handover_receive(int socket, int timeout_ms, struct handover *handover)
{
    const int64_t deadline = clock_now() + timeout_ms * MILLISECOND;
    union descriptor_space space = {0};
    struct iovec body = {handover, sizeof *handover};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    struct pollfd ready = {socket, POLLIN};
    int fd = -1;

    for (int64_t left; !ready.revents && (left = deadline - clock_now()) > 0;)
        poll(&ready, 1, (int)(left / MILLISECOND) + 1);
    if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != sizeof *handover)
        *handover = (struct handover){.error = ready.revents ? EIO : ETIMEDOUT};
    else if (space.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&space.header), sizeof fd);
    else if (!handover->error)
        handover->error = EMFILE;
    handover->session[SESSION_TEXT_SIZE - 1] = '\0';
    return fd;
}

/* The quick way: it needs nothing of the recorder, but only works for the same user and /proc. */
static int open_through_proc(const char *session, const char *token)
{
    static const char expected[] = "/memfd:" SHARED_NAME_PREFIX;
    const int pid_length = (int)strcspn(session, ":");
    const char *fd = session + pid_length + 1;
    char path[SESSION_TEXT_SIZE + 16], target[128] = "";

    snprintf(path, sizeof path, "/proc/%.*s/fd/%.*s", pid_length, session, (int)strcspn(fd, ":"),
             fd);
    /* The pid may have a new owner, and opening some files has effects. */
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strncmp(target, expected, sizeof expected - 1) != 0 ||
        strncmp(target + sizeof expected - 1, token, TOKEN_LENGTH) != 0)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

static int ask_recorder(const char *token)
{
    const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;
    const socklen_t length = handover_address(token, &address);
    struct handover answer;
    int fd = -1;

    if (connection < 0)
        return -1;
    if (connect(connection, (struct sockaddr *)&address, length) == 0)
        fd = handover_receive(connection, RECORDER_ANSWER_MS, &answer);
    close(connection);
    return fd;
}

struct shared_header *session_map_descriptor(int fd)
{
    struct shared_header *header = MAP_FAILED;
    struct stat info;

    if (fd < 0)
        return NULL;

    /* Sealed, it cannot shrink under the program. The raw call passes the agent's own mmap by. */
    const int seals = fcntl(fd, F_GET_SEALS);

    if (seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &info) == 0 &&
        info.st_size > SHARED_HEADER_SIZE)
        header = (void *)syscall(SYS_mmap, NULL, info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                                 fd, 0L);
    close(fd);
    if (header == MAP_FAILED)
        return NULL;
    if (header->magic == SHARED_MAGIC && header->cell_bits < 32 &&
        shared_size(header->cell_bits) == (size_t)info.st_size && session_is_alive(header)) {
        madvise(header, (size_t)info.st_size, MADV_DONTDUMP);
        return header;
    }
    syscall(SYS_munmap, header, info.st_size);
    return NULL;
}

struct shared_header *session_map(const char *session)
{
    const char *token = strrchr(session, ':');

    if (!token || strlen(++token) != TOKEN_LENGTH || strlen(session) >= SESSION_TEXT_SIZE)
        return NULL;

    const int fd = open_through_proc(session, token);

    return session_map_descriptor(fd >= 0 ? fd : ask_recorder(token));
}

void session_ring_doorbell(struct shared_header *header)
{
    if (!atomic_load_explicit(&header->doorbell, memory_order_relaxed) &&
        !atomic_exchange(&header->doorbell, 1))
        syscall(SYS_futex, &header->doorbell, FUTEX_WAKE, 1);
}

bool session_is_alive(struct shared_header *header)
{
    return atomic_load_explicit(&header->recorder_alive, memory_order_relaxed) & FUTEX_TID_MASK;
}
