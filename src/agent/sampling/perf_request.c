#include "agent/sampling/perf_request.h"

#include "agent/agent.h"

#define FIRST_PAUSE (20 * MICROSECOND)
#define LONGEST_WAIT (500 * MILLISECOND)

/* The image whose children this thread has asked for already. */
static __thread uint32_t covered_image;

static void wait_for_answer(const struct link *link, uint32_t ticket)
{
    struct shared_header *header = link->header;

    for (int64_t waited = 0; header->answered[ticket % ANSWER_PLACES] != ticket;) {
        const int64_t pause = FIRST_PAUSE + waited / 4;

        if (waited > LONGEST_WAIT || !session_is_alive(header)) {
            header->offers_perf = false;
            return;
        }
        session_ring_doorbell(header);
        pause_for(pause);
        waited += pause;
    }
}

void perf_ask(enum perf_need need)
{
    const struct link *link = agent_link();
    struct perf_request_message *message;
    struct outgoing outgoing;

    if (!link || !link->header->offers_perf || !thread_has_storage() ||
        (need != PERF_FOR_PROCESS && covered_image && covered_image == *agent.image))
        return;

    KEEP_ERRNO();

    if (!(message =
              message_begin(MESSAGE_PERF_REQUEST, sizeof *message, 0, DROP_IF_FULL, &outgoing)))
        return;

    const uint32_t ticket = atomic_fetch_add(&outgoing.link->header->last_ticket, 1) + 1;
    const bool is_borrowed = agent_is_borrowed();

    message->need = need;
    message->ticket = ticket;
    message->borrower = is_borrowed ? (uint32_t)SYSTEM_CALL(GETPID) : 0;
    message_finish(&outgoing);
    wait_for_answer(outgoing.link, ticket);
    if (need == PERF_FOR_CHILDREN && !is_borrowed)
        covered_image = *agent.image;
}
