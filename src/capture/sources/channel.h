/* The recorder's end of the shared memories: one for the processes that have its own rights, and
 * one more for each that asks. wire/handover.h says why. */
#ifndef VIGIL_CAPTURE_SOURCES_CHANNEL_H
#define VIGIL_CAPTURE_SOURCES_CHANNEL_H

#include "capture/tasks/tree.h"
#include "wire/messages.h"

enum { CHANNEL_SOCKETS = 3 };

struct channel *channel_open(const struct capture *capture, struct error *error);
/* Agents take the recorder for dead until this is called, and again after channel_close. It starts
 * a thread, and so comes after the fork of the command. */
bool channel_come_alive(struct channel *channel);
void channel_close(struct channel *channel);

/* The value for SESSION_VARIABLE. */
const char *channel_session(const struct channel *channel);
struct request_key channel_request_key(const struct channel *channel);
bool channel_hand_over(const struct channel *channel, int socket);
/* Processes that start from now on use the timer engine. */
void channel_start_timers(struct channel *channel);
/* Whatever the others get, since perf cannot take its frames. */
void channel_start_timers_for_interpreters(struct channel *channel);
/* Agents ask for perf where their timers end. */
void channel_offer_perf(struct channel *channel, bool is_offered);
void channel_confirm_files(struct channel *channel);
/* Lets the process that called vigil_start exit without waiting for the files. */
void channel_release_owner(struct channel *channel);
bool channel_has_forks_under_way(const struct channel *channel);

/* Readable when an agent wants the ring read, and when one asks for a memory of its own. */
int channel_doorbell_fd(const struct channel *channel);
int channel_listening_fd(const struct channel *channel, size_t which);
void channel_answer_doorbell(struct channel *channel);
/* -1 unless a process of the tree is asking there. The answer closes the descriptor. */
int channel_take_request(struct capture *capture, size_t which);
void channel_answer_request(struct capture *capture, int request);

bool channel_has_messages(const struct channel *channel);
/* The oldest message, which is in shared memory and may be anything; or NULL. */
const struct message *channel_peek(struct channel *channel, size_t *size);
void channel_consume(struct channel *channel);
/* Lets the sender of the peeked message go on. */
void channel_answer(struct channel *channel, uint32_t ticket);
/* A number for the memory that it is in, and that memory's header, or NULL once it is gone. */
uint32_t channel_peeked_memory(const struct channel *channel);
struct shared_header *channel_memory(const struct channel *channel, uint32_t number);
void channel_note_damage(struct channel *channel);
/* Once a round: moves past dead writers, and takes note of what was lost. */
void channel_tend(struct capture *capture, int64_t now);

/* Of the whole tree. `told`, if not NULL, is what the peeked message says of its own memory. */
struct allocation_totals channel_allocation_totals(struct channel *channel,
                                                   const struct allocation_totals *told);
/* Of each memory in turn, and then NULL. */
struct shared_header *channel_header(const struct channel *channel, size_t index);
void channel_release_slots(struct channel *channel, uint32_t image);

/* agent_messages.c. Returns false for a message that makes no sense. */
bool agent_message_handle(struct capture *capture, const struct message *message, size_t size,
                          int64_t time);

#endif
