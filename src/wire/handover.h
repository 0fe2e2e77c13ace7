/* How an agent comes by memory that it shares with the recorder.
 *
 * Stacks pass through that memory, so only processes with the same rights may share one. Those with
 * the recorder's own rights open its first memory through /proc, which needs no answer from it. Any
 * other asks on a socket, and always gets a memory of its own. */
#ifndef VIGIL_WIRE_HANDOVER_H
#define VIGIL_WIRE_HANDOVER_H

#include "wire/shared.h"
#include "wire/system/calls.h"
#include "wire/system/rights.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { SESSION_TEXT_SIZE = 128, LIBRARY_SOCKET_FD = 3 };

/* The last argument of the library's recorder, if the agent will see every thread begin. */
#define SEES_THREADS "all-threads"

/* As an error: the program is a rank that --ranks leaves out, which is no failure. */
enum { HANDOVER_NOT_WANTED = ECANCELED };

/* What SESSION_VARIABLE says. Its text has one length, so it can be rewritten where it stands. */
struct session_name {
    uint64_t pid, memory_fd;
    uint64_t door_fd;  /* leads to the socket from another network namespace */
    uint64_t token[2]; /* in the names of the first memory and of the abstract socket */
    uint64_t
        secret; /* Anyone can see those names, and take a free one. An answer must have this. */
    uint64_t rights; /* the recorder's fingerprint */
    /* Of the process that passes it on: the seccomp filters that are known, and what they forbid.
     */
    uint64_t filters, forbidden;
};

/* False unless it is such a text. Neither needs thread-local storage. */
bool session_name_parse(const char *text, struct session_name *name);
void session_name_print(const struct session_name *name, char *text);

struct handover {
    int32_t error; /* an errno; there is then no descriptor */
    struct session_name session;
};

/* Fills in an abstract address, and returns its length. Past its first NUL it is a text. */
socklen_t handover_address(const uint64_t token[2], struct sockaddr_un *address);

/* The same for the socket in /tmp, which is reached from other network and user namespaces. */
void handover_path(const uint64_t token[2], struct sockaddr_un *address);

/* Never blocks. `fd` may be -1. */
bool handover_send(int socket, const struct handover *handover, int fd);
/* Returns the descriptor, or -1 with the reason in `handover->error`. */
int handover_receive(int socket, int64_t timeout, struct handover *handover);

/* Each maps a shared memory, or returns NULL. */
struct shared_header *session_map_first(const struct session_name *name, struct rights own);
struct shared_header *session_map_own(const struct session_name *name);
/* It closes the descriptor. */
struct shared_header *session_map_descriptor(int fd);

/* Asks the recorder to read the ring now. */
void session_ring_doorbell(struct shared_header *header);
bool session_is_alive(struct shared_header *header);

#endif
