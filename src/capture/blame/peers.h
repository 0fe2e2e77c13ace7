/* The threads that could end a wait for a child, a pipe or a socket. */
#ifndef VIGIL_CAPTURE_BLAME_PEERS_H
#define VIGIL_CAPTURE_BLAME_PEERS_H

#include "capture/accounts/wall.h"

typedef ARRAY(struct thread *) thread_list;

struct peers *peers_new(void);
void peers_free(struct peers *peers);

enum peers_answer {
    PEERS_FOUND,
    PEERS_NOT_YET, /* Looking would cost too much just now. */
    PEERS_OUTSIDE, /* The other end is no part of the run. */
};

/* Replaces `found`. `now` is the same for every call of one round. */
enum peers_answer peers_find(struct capture *capture, struct peers *peers,
                             const struct thread *waiter, const struct awaited *awaited,
                             int64_t now, thread_list *found);

#endif
