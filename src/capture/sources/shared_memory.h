/* One memory that the recorder shares with agents, and the thread that stands for it there. */
#ifndef VIGIL_CAPTURE_SOURCES_SHARED_MEMORY_H
#define VIGIL_CAPTURE_SOURCES_SHARED_MEMORY_H

#include "wire/shared.h"

#include <pthread.h>

struct shared_memory {
    struct shared_header *header;
    struct ring_reader reader;
    int fd, doorbell_fd;
    uint32_t number; /* the channel's */
    pthread_t keeper;
    _Atomic bool is_alive, is_closing;
};

/* Leaves errno on failure. A ring of its doorbell makes the eventfd `doorbell_fd` readable. With
 * `theirs`, it can be reached only through that descriptor, which the caller passes on and closes.
 */
struct shared_memory *shared_memory_new(const char *name, unsigned cell_bits, int doorbell_fd,
                                        int *theirs);
/* Agents take the recorder for dead until this is called, and again after shared_memory_free. */
bool shared_memory_come_alive(struct shared_memory *memory);
void shared_memory_free(struct shared_memory *memory);

/* Whether no process has `theirs` open or mapped any more. */
bool shared_memory_is_deserted(const struct shared_memory *memory);

#endif
