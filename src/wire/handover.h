/* How the shared memory's descriptor travels over a Unix socket: to an agent that cannot open it
 * through /proc, and to a program that has started a recorder for itself. */
#ifndef VIGIL_WIRE_HANDOVER_H
#define VIGIL_WIRE_HANDOVER_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { SESSION_TEXT_SIZE = 64, LIBRARY_SOCKET_FD = 3 };

/* As an error: the program is a rank that --ranks leaves out, which is no failure. */
enum { HANDOVER_NOT_WANTED = ECANCELED };

struct handover {
    int32_t error;                   /* an errno; there is then no descriptor */
    char session[SESSION_TEXT_SIZE]; /* the value for SESSION_VARIABLE */
};

/* Fills in the recorder's abstract address, and returns its length. */
socklen_t handover_address(const char *token, struct sockaddr_un *address);
/* Never blocks. `fd` may be -1. */
bool handover_send(int socket, const struct handover *handover, int fd);
/* Returns the descriptor, or -1 with the reason in `handover->error`. */
int handover_receive(int socket, int timeout_ms, struct handover *handover);

/* Maps the shared memory of the session that this text names, or returns NULL. */
struct shared_header *session_map(const char *session);
/* The same from a descriptor, which it closes. */
struct shared_header *session_map_descriptor(int fd);

/* Asks the recorder to read the ring now. */
void session_ring_doorbell(struct shared_header *header);
bool session_is_alive(struct shared_header *header);

#endif
