#include "capture/sources/ptrace/transfer.h"

#include "capture/tasks/proc.h"
#include "wire/system/lines.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

enum { LARGEST_TRANSFER = 0x7ffff000, MEMORY_DEVICES = 1, KERNEL_LOG = 11 };

enum direction { OUT, IN, RANDOM, BETWEEN_FILES };
enum shape { BUFFER, VECTOR, MESSAGE, DATAGRAMS };

static const struct kind {
    int number;
    enum direction direction;
    enum shape shape;
    int flags_argument; /* for MSG_ flags; 0 if it has none */
} kinds[] = {
    {SYS_write, OUT, BUFFER},
    {SYS_writev, OUT, VECTOR},
    {SYS_sendto, OUT, BUFFER, 3},
    {SYS_sendmsg, OUT, MESSAGE, 2},
    {SYS_sendmmsg, OUT, DATAGRAMS, 3},
    {SYS_read, IN, BUFFER},
    {SYS_readv, IN, VECTOR},
    {SYS_recvfrom, IN, BUFFER, 3},
    {SYS_recvmsg, IN, MESSAGE, 2},
    {SYS_recvmmsg, IN, DATAGRAMS, 3},
    {SYS_getrandom, RANDOM},
    {SYS_sendfile, BETWEEN_FILES},
    {SYS_copy_file_range, BETWEEN_FILES},
};

static bool read_pieces(pid_t tid, enum shape shape, uint64_t address, uint64_t size,
                        struct transfer *transfer)
{
    struct msghdr message = {.msg_iov = (void *)address, .msg_iovlen = size};

    if (shape == DATAGRAMS) {
        size = MIN((uint32_t)size, transfer->rest.number == SYS_sendmmsg ? IOV_MAX : UINT32_MAX);
        transfer->unit = sizeof(struct mmsghdr);
    }
    if (shape == BUFFER || shape == DATAGRAMS) {
        ARRAY_PUSH(transfer->pieces, (struct iovec){(void *)address, size});
        return true;
    }
    if (shape == MESSAGE &&
        process_read_memory(tid, address, &message, sizeof message) != sizeof message)
        return false;
    /* Descriptors that come with the bytes end a read by themselves. */
    if (message.msg_iovlen > IOV_MAX ||
        (message.msg_controllen && transfer->rest.number == SYS_recvmsg))
        return false;
    ARRAY_RESERVE(transfer->pieces, message.msg_iovlen);
    transfer->pieces.count = message.msg_iovlen;
    size = message.msg_iovlen * sizeof(struct iovec);
    return process_read_memory(tid, (uintptr_t)message.msg_iov, transfer->pieces.items, size) ==
           (ssize_t)size;
}

struct open_file {
    char path[48];
    struct stat info;
};

static bool is_blocking(pid_t tid, int fd, struct open_file *file)
{
    char text[256];
    const char *flags;

    snprintf(file->path, sizeof file->path, "/proc/%d/fd/%d", tid, fd);
    return stat(file->path, &file->info) == 0 &&
           proc_read(text, sizeof text, "/proc/%d/fdinfo/%d", tid, fd) &&
           (flags = strstr(text, "flags:")) &&
           (!(strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK) ||
            S_ISREG(file->info.st_mode));
}

struct socket_search {
    unsigned long inode;
    bool is_stream;
};

static void look_for_socket(const char *line, void *context)
{
    enum { TYPE_COLUMN = 4, INODE_COLUMN = 6 };
    struct socket_search *search = context;
    unsigned long columns[INODE_COLUMN + 1] = {0};
    char *at = strchr(line, ':');

    for (int i = 1; at && i <= INODE_COLUMN; i++)
        columns[i] = strtoul(at + 1, &at, i == INODE_COLUMN ? 10 : 16);
    search->is_stream |=
        columns[INODE_COLUMN] == search->inode && columns[TYPE_COLUMN] == SOCK_STREAM;
}

/* A datagram that is shorter than the buffer has not been cut. */
static bool is_stream(pid_t tid, const struct open_file *file)
{
    struct socket_search search = {file->info.st_ino};
    char text[32] = "";

    getxattr(file->path, "system.sockprotoname", text, sizeof text - 1);
    if (strncmp(text, "UNIX", 4) != 0)
        return strstr(text, "TCP");
    snprintf(text, sizeof text, "/proc/%d/net/unix", tid);
    lines_read(text, look_for_socket, &search);
    return search.is_stream;
}

/* Sets the call that goes on, if this one would have moved everything. */
static bool choose_rest(pid_t tid, const struct kind *kind, struct system_call_state *rest)
{
    const uint64_t fd = rest->arguments[0];
    const uint64_t flags = kind->flags_argument ? rest->arguments[kind->flags_argument] : 0;
    struct open_file file;

    if (kind->direction == RANDOM || kind->number == SYS_copy_file_range)
        return true;
    if ((flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB)) || !is_blocking(tid, (int)fd, &file))
        return false;

    const mode_t mode = file.info.st_mode;
    const dev_t device = file.info.st_rdev;

    if (kind->shape == DATAGRAMS) /* On a stream, the last message may itself be cut. */
        return !(flags & MSG_WAITFORONE) && !is_stream(tid, &file);
    if (kind->direction == BETWEEN_FILES)
        return !S_ISFIFO(mode);
    /* Once some bytes are sent, a broken connection raises no signal. */
    if (kind->direction == OUT && S_ISSOCK(mode))
        *rest = (struct system_call_state){
            SYS_sendto, {fd, 0, 0, (flags & ~(uint64_t)MSG_FASTOPEN) | MSG_NOSIGNAL}};
    else if (kind->direction == OUT && (S_ISFIFO(mode) || S_ISCHR(mode)))
        *rest = (struct system_call_state){SYS_write, {fd}};
    else if (kind->direction == IN && (flags & MSG_WAITALL) && is_stream(tid, &file))
        *rest = (struct system_call_state){SYS_recvfrom, {fd, 0, 0, flags}};
    else if (kind->direction == IN && S_ISCHR(mode) && major(device) == MEMORY_DEVICES &&
             minor(device) != KERNEL_LOG)
        *rest = (struct system_call_state){SYS_read, {fd}};
    else
        return false;
    return true;
}

bool transfer_find(pid_t tid, const struct system_call_state *call, struct transfer *transfer)
{
    const struct kind *kind = kinds;
    struct system_call_state next;

    while (kind < kinds + COUNT(kinds) && kind->number != call->number)
        kind++;
    if (kind == kinds + COUNT(kinds) || call->result <= 0)
        return false;

    const int address = kind->direction == RANDOM ? 0 : kind->direction == BETWEEN_FILES ? -1 : 1;
    const int size = address >= 0 ? address + 1 : kind->number == SYS_sendfile ? 3 : 4;

    *transfer =
        (struct transfer){*call, address, size, .done = call->result, .unit = 1, .tid = tid};
    if (read_pieces(tid, kind->shape, address < 0 ? 0 : call->arguments[address],
                    call->arguments[size], transfer) &&
        transfer_next(transfer, &next) && choose_rest(tid, kind, &transfer->rest))
        return true;
    ARRAY_FREE(transfer->pieces);
    return false;
}

/* recvmmsg counts its timeout down in place. */
static bool has_timed_out(const struct transfer *transfer)
{
    const uint64_t timeout = transfer->rest.arguments[4];
    struct timespec left = {0};

    if (transfer->rest.number != SYS_recvmmsg || !timeout)
        return false;
    process_read_memory(transfer->tid, timeout, &left, sizeof left);
    return !left.tv_sec && !left.tv_nsec;
}

bool transfer_next(const struct transfer *transfer, struct system_call_state *call)
{
    uint64_t skip = (uint64_t)transfer->done;

    ARRAY_EACH (piece, transfer->pieces) {
        if (skip >= piece->iov_len) {
            skip -= piece->iov_len;
            continue;
        }
        *call = transfer->rest;
        if (transfer->address_argument >= 0)
            call->arguments[transfer->address_argument] =
                (uintptr_t)piece->iov_base + skip * transfer->unit;
        call->arguments[transfer->size_argument] =
            MIN(piece->iov_len - skip, (uint64_t)(LARGEST_TRANSFER - transfer->done));
        return transfer->done < LARGEST_TRANSFER && !has_timed_out(transfer);
    }
    return false;
}
