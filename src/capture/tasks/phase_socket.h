/* Phase markers from programs that have no agent, such as those that use the Go package. Such a
 * library is released apart from Vigil, so the protocol is small and never changes: docs/go.md. */
#ifndef VIGIL_CAPTURE_TASKS_PHASE_SOCKET_H
#define VIGIL_CAPTURE_TASKS_PHASE_SOCKET_H

#include "capture/tasks/tree.h"

/* Programs find it by `ancestor`: the recorder if it starts the command, or else the process that
 * it attached to. The functions that end, close or read it accept NULL. */
struct phase_socket *phase_socket_open(pid_t ancestor);
/* When the recording ends, all are turned away but a program that waits for the files. */
void phase_socket_end(struct phase_socket *phases);
void phase_socket_close(struct phase_socket *phases);
/* Takes over a connection to the program that started this recorder, which may also stop it. */
void phase_socket_adopt(struct phase_socket *phases, int fd, pid_t pid);
/* Readable when there is news. */
int phase_socket_fd(const struct phase_socket *phases);

/* The time of the next message, and `now` at the latest; INT64_MAX if there is none. It must be
 * handled before the next call. */
int64_t phase_socket_receive(struct phase_socket *phases, int64_t now);
void phase_socket_handle(struct capture *capture);

/* For another process. Waits a moment for the recorder to handle what has been sent to it by any
 * way, so that it reads a runtime's heap before the program goes on. */
void phase_socket_wait_for(pid_t ancestor);

#endif
