/* What a program without an agent can say on the phase socket, a message a line. */
#include "recorder.h"

#include "capture/tasks/phase_socket.h"

#include <sys/socket.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trial trial;
    struct capture *capture = trial_begin(&trial, PROFILE_WALL | PROFILE_HEAP, false);
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    begin_process(capture, NO_SUCH_PID, NULL, 0);
    capture->phases = phase_socket_open(getpid());
    phase_socket_adopt(capture->phases, ends[0], NO_SUCH_PID);
    for (size_t at = 0, length; at < size; at += length + 1) {
        const uint8_t *end = memchr(data + at, '\n', size - at);

        length = end ? (size_t)(end - data) - at : size - at;
        send(ends[1], data + at, length, MSG_NOSIGNAL);
        if (phase_socket_receive(capture->phases, clock_now()) != INT64_MAX)
            phase_socket_handle(capture);
    }
    trial_end(&trial);
    close(ends[1]);
    return 0;
}
