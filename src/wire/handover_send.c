/* The recorder's half of a handover, which the agent does not link. */
#include "wire/handover.h"

#include <string.h>

bool handover_send(int socket, const struct handover *handover, int fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } space = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec body = {(void *)handover, sizeof *handover};
    const struct msghdr message = {.msg_iov = &body,
                                   .msg_iovlen = 1,
                                   .msg_control = fd >= 0 ? &space : NULL,
                                   .msg_controllen = fd >= 0 ? sizeof space : 0};

    memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof *handover;
}
