/* stopped MODE: calls that a ptrace stop would cut short or change. Each mode goes on for 250 ms of
 * CPU time, fails if a result is not what it is alone, and prints "ok". Link it statically. */
#define _GNU_SOURCE
#include "burn.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { SIZE = 1 << 20 };

static char **arguments;
static unsigned char bytes[SIZE], received[SIZE];
static struct iovec pieces[] = {{bytes, 1000}, {bytes, 0}, {bytes + 1000, SIZE - 1000}};

static int has_time(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) < 500 * MS;
}

static void wait_for_success(void)
{
    int status;

    CHECK(wait(&status) > 0 && status == 0);
}

/* A child checks every byte. It also sends a signal that a process ignores unless it is traced. */
static int start_reader(const int ends[2])
{
    if (fork() == 0) {
        close(ends[1]);
        for (ssize_t got, at = 0; (got = read(ends[0], received, (size_t)(SIZE - at))) > 0;) {
            CHECK(memcmp(received, bytes + at, (size_t)got) == 0);
            at = (at + got) % SIZE;
            kill(getppid(), SIGWINCH);
        }
        _exit(0);
    }
    return ends[1];
}

static int to_reader(int is_socket)
{
    int ends[2];

    CHECK((is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
    return start_reader(ends);
}

#define SEND_BY(is_socket, call)         \
    const int fd = to_reader(is_socket); \
    while (has_time())                   \
        CHECK((call) == SIZE);           \
    close(fd);                           \
    wait_for_success()

static void mode_write(void)
{
    SEND_BY(0, write(fd, bytes, SIZE));
}

static void mode_writev(void)
{
    SEND_BY(0, writev(fd, pieces, COUNT(pieces)));
}

static void mode_sendmsg(void)
{
    SEND_BY(1, sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = COUNT(pieces)}, 0));
}

static void mode_sendfile(void)
{
    const int file = memfd_create("bytes", 0);

    CHECK(write(file, bytes, SIZE) == SIZE);
    SEND_BY(1, sendfile(fd, file, &(off_t){0}, SIZE));
}

static void receive_all(int type, size_t each)
{
    int ends[2];

    CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
    if (fork() == 0) {
        close(ends[0]);
        while (send(ends[1], bytes, each, MSG_NOSIGNAL) > 0)
            continue;
        _exit(0);
    }
    while (has_time())
        CHECK(recv(ends[0], received, SIZE, MSG_WAITALL) == (ssize_t)each &&
              memcmp(received, bytes, each) == 0);
    close(ends[0]);
    wait_for_success();
}

static void mode_waitall(void)
{
    receive_all(SOCK_STREAM, SIZE);
}

/* These are short by nature, and must stay apart. */
static void mode_packets(void)
{
    receive_all(SOCK_SEQPACKET, 30000);
}

static void mode_devices(void)
{
    const int zeros = open("/dev/zero", O_RDONLY);

    while (has_time())
        CHECK(getrandom(received, SIZE / 16, 0) == SIZE / 16 &&
              read(zeros, received, SIZE) == SIZE && received[SIZE / 16 - 1] == 0);
}

static void mode_io_uring(void)
{
    struct io_uring_params parameters = {0};
    const int ring = (int)syscall(SYS_io_uring_setup, 4, &parameters);

    if (ring < 0)
        exit(77);
    CHECK(mmap(NULL, 4096, PROT_READ, MAP_SHARED, ring, IORING_OFF_SQ_RING) != MAP_FAILED);
    burn(250 * MS);
}

/* Executes the setuid copy that is its argument. So many arguments make the exec take milliseconds
 * before the kernel decides on the rights. */
static void mode_setuid(void)
{
    static char *many[150000];

    for (size_t i = 0; i + 1 < COUNT(many); i++)
        many[i] = i == 1 ? "has_rights" : "x";
    for (int i = 0; i < 4; i++) {
        if (fork() == 0) {
            burn(70 * MS);
            execv(arguments[2], many);
            _exit(9);
        }
        wait_for_success();
    }
}

static void mode_has_rights(void)
{
    _exit(geteuid() == getuid() || !arguments[149998] || arguments[149999]);
}

static const struct mode modes[] = {
    {"write", mode_write},       {"writev", mode_writev},         {"sendmsg", mode_sendmsg},
    {"sendfile", mode_sendfile}, {"waitall", mode_waitall},       {"packets", mode_packets},
    {"devices", mode_devices},   {"has_rights", mode_has_rights}, {"io_uring", mode_io_uring},
    {"setuid", mode_setuid},
};

int main(int argc, char **argv)
{
    arguments = argv;
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (unsigned char)(i % 251);
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    puts("ok");
    return 0;
}
