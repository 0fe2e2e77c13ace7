#include "wire/handover.h"

#include "base/clock.h"
#include "wire/system/digits.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <paths.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define RECORDER_ANSWER (3 * SECOND)

enum { FIELDS = sizeof(struct session_name) / sizeof(uint64_t), PROC_PATH_SIZE = 64 };

static const char hex_digits[] = "0123456789abcdef";
static const uint8_t field_digits[FIELDS] = {6, 6, 6, 16, 16, 16, 16, 4, 16};

static char *print_hex(char *to, uint64_t value, unsigned digits)
{
    while (digits--)
        *to++ = hex_digits[value >> 4 * digits & 15];
    *to = '\0';
    return to;
}

void session_name_print(const struct session_name *name, char *text)
{
    uint64_t fields[FIELDS];

    memcpy(fields, name, sizeof fields);
    for (size_t i = 0; i < FIELDS; i++) {
        text = print_hex(text, fields[i], field_digits[i]);
        *text++ = i + 1 < FIELDS ? ':' : '\0';
    }
}

bool session_name_parse(const char *text, struct session_name *name)
{
    uint64_t fields[FIELDS] = {0};

    for (size_t i = 0; i < FIELDS; i++) {
        if (strspn(text, hex_digits) != field_digits[i] ||
            text[field_digits[i]] != (i + 1 < FIELDS ? ':' : '\0'))
            return false;
        fields[i] = read_digits(text, 16);
        text += field_digits[i] + 1;
    }
    memcpy(name, fields, sizeof fields);
    return true;
}

socklen_t handover_address(const uint64_t token[2], struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    char *end = stpcpy(address->sun_path + 1, SHARED_NAME_PREFIX);

    end = print_hex(print_hex(end, token[0], 16), token[1], 16);
    return (socklen_t)(end - (char *)address);
}

void handover_path(const uint64_t token[2], struct sockaddr_un *address)
{
    struct sockaddr_un abstract;

    handover_address(token, &abstract);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    stpcpy(stpcpy(address->sun_path, _PATH_TMP), abstract.sun_path + 1);
}

int handover_receive(int socket, int64_t timeout, struct handover *handover)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } space = {0};
    struct iovec body = {handover, sizeof *handover};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    struct pollfd ready = {socket, POLLIN};
    struct timespec left = timespec_of(timeout); /* The kernel counts it down. */
    int fd = -1;

    while (SYSTEM_CALL(POLL, &ready, 1, &left) == -EINTR)
        continue;
    if (SYSTEM_CALL(RECEIVE, socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != sizeof *handover)
        *handover = (struct handover){.error = ready.revents ? EIO : ETIMEDOUT};
    else if (space.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&space.header), sizeof fd);
    else if (!handover->error)
        handover->error = EMFILE;
    return fd;
}

struct shared_header *session_map_descriptor(int fd)
{
    struct stat info = {0};
    long address = -1;

    if (fd < 0)
        return NULL;

    /* Sealed, it cannot shrink under the program. */
    const long seals = SYSTEM_CALL(GET_SEALS, fd, F_GET_SEALS);

    if (seals >= 0 && (seals & F_SEAL_SHRINK) &&
        SYSTEM_CALL(STAT, fd, "", &info, AT_EMPTY_PATH) == 0 && info.st_size > SHARED_HEADER_SIZE)
        address = SYSTEM_CALL(MAP_FILE, 0, info.st_size, READ_WRITE, MAP_SHARED, fd);
    SYSTEM_CALL(CLOSE, fd);
    if (address < 0)
        return NULL;

    struct shared_header *header = (void *)address;

    if (header->magic == SHARED_MAGIC && header->cell_bits < 32 &&
        shared_size(header->cell_bits) == (size_t)info.st_size && session_is_alive(header)) {
        SYSTEM_CALL(ADVISE, header, info.st_size, MADV_DONTDUMP);
        return header;
    }
    SYSTEM_CALL(UNMAP, header, info.st_size);
    return NULL;
}

/* The pid may have a new owner, and opening some files has effects. So the path counts only if its
 * link holds the session's own name. */
static bool find_in_recorder(const struct session_name *name, uint64_t fd, char *path)
{
    char target[256] = "";
    struct sockaddr_un own;

    handover_address(name->token, &own);
    print_decimal(stpcpy(print_decimal(stpcpy(path, "/proc/"), name->pid), "/fd/"), fd);
    return SYSTEM_CALL(READ_LINK, AT_FDCWD, path, target, sizeof target - 1) > 0 &&
           strstr(target, own.sun_path + 1);
}

struct shared_header *session_map_first(const struct session_name *name, struct rights own)
{
    char path[PROC_PATH_SIZE];

    if (!name->rights || rights_fingerprint(own) != name->rights ||
        !find_in_recorder(name, name->memory_fd, path))
        return NULL;
    return session_map_descriptor(
        (int)SYSTEM_CALL(OPEN_TO_WRITE, AT_FDCWD, path, O_RDWR | O_CLOEXEC));
}

static bool connect_to_recorder(int connection, const struct session_name *name)
{
    struct sockaddr_un address;
    const socklen_t length = handover_address(name->token, &address);

    if (SYSTEM_CALL(CONNECT, connection, &address, length) == 0)
        return true;
    if (!find_in_recorder(name, name->door_fd, address.sun_path))
        handover_path(name->token, &address);
    return SYSTEM_CALL(CONNECT, connection, &address, sizeof address) == 0;
}

struct shared_header *session_map_own(const struct session_name *name)
{
    const int connection =
        (int)SYSTEM_CALL(SOCKET, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct handover answer = {0};
    int fd = -1;

    if (connection < 0)
        return NULL;
    if (connect_to_recorder(connection, name))
        fd = handover_receive(connection, RECORDER_ANSWER, &answer);
    SYSTEM_CALL(CLOSE, connection);
    if (fd < 0 || answer.session.secret == name->secret)
        return session_map_descriptor(fd);
    SYSTEM_CALL(CLOSE, fd);
    return NULL;
}

void session_ring_doorbell(struct shared_header *header)
{
    if (!atomic_load_explicit(&header->doorbell, memory_order_relaxed) &&
        calls_are_allowed(CALL_BIT(WAKE)) && !atomic_exchange(&header->doorbell, 1))
        SYSTEM_CALL(WAKE, &header->doorbell, FUTEX_WAKE, 1);
}

bool session_is_alive(struct shared_header *header)
{
    return atomic_load_explicit(&header->recorder_alive, memory_order_relaxed) & FUTEX_TID_MASK;
}
