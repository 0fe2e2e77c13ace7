/* Passes batches of numbered datagrams between two threads for 400 ms of CPU time, and prints "ok"
 * if each call moved its whole batch. */
#define _GNU_SOURCE
#include "burn.h"

#include <sys/socket.h>

enum { BATCH = 1000 };

struct batch {
    long numbers[BATCH];
    struct iovec pieces[BATCH];
    struct mmsghdr headers[BATCH];
};

static int ends[2];

static void lay_out(struct batch *batch)
{
    for (int i = 0; i < BATCH; i++) {
        batch->pieces[i] = (struct iovec){&batch->numbers[i], sizeof(long)};
        batch->headers[i].msg_hdr = (struct msghdr){.msg_iov = &batch->pieces[i], .msg_iovlen = 1};
    }
}

static void *receive(void *unused)
{
    static struct batch batch;

    lay_out(&batch);
    for (long next = 1, round = 0;; round++) {
        struct timespec patience = {1000};

        CHECK(recvmmsg(ends[1], batch.headers, BATCH, 0, round % 2 ? &patience : NULL) == BATCH);
        if (!batch.numbers[0])
            return unused;
        for (int i = 0; i < BATCH; i++)
            CHECK(batch.numbers[i] == next++ && batch.headers[i].msg_len == sizeof(long));
    }
}

int main(void)
{
    static struct batch batch;
    pthread_t receiver;
    long next = 1;

    lay_out(&batch);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    pthread_create(&receiver, NULL, receive, NULL);
    do {
        const int goes_on = clock_ns(CLOCK_PROCESS_CPUTIME_ID) < 400 * MS;

        for (int i = 0; i < BATCH; i++)
            batch.numbers[i] = goes_on ? next++ : 0;
        CHECK(sendmmsg(ends[0], batch.headers, BATCH, 0) == BATCH);
    } while (batch.numbers[0]);
    pthread_join(receiver, NULL);
    puts("ok");
    return 0;
}
