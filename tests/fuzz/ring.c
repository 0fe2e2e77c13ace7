/* What a program can put in the shared ring: any claims, and any messages. The recorder stays in
 * bounds, and what it records can be read. */
#include "recorder.h"

#include "capture/sources/channel.h"

enum { CELL_BITS = 6, FEW = 4, MOST_TYPES = 32 };

static bool is_odd(uint32_t owner)
{
    return owner % 2;
}

static void read_as_claims(const uint8_t *data, size_t size)
{
    static struct ring_state state;
    static struct ring_reader reader;
    uint8_t *area = xcalloc(ring_area_size(CELL_BITS), 1);
    struct cursor in = cursor_over(data, size);
    struct ring_claim claim;
    const uint8_t *record;
    size_t length;

    state = (struct ring_state){0};
    reader = (struct ring_reader){ring_at(&state, area, CELL_BITS)};
    for (int64_t now = 1; !in.failed; now += SECOND / 4) {
        const uint64_t step = take_number(&in, 1), value = take_number(&in, step % 4 ? 8 : 1);

        if (step % 4 == 1)
            reader.ring.claims[step / 4] = value;
        else if (step % 4)
            *(step % 4 == 2 ? &state.head : &state.tail) = value;
        else if (ring_claim(&reader.ring, value * 8 + 1, (uint32_t)step / 4, &claim) && step < 192)
            ring_commit(&claim);
        for (size_t count = 0; (record = ring_peek(&reader, &length)); count++) {
            REQUIRE(record >= reader.ring.data && count <= 2 << CELL_BITS);
            REQUIRE(record + length <= area + ring_area_size(CELL_BITS));
            ring_consume(&reader);
        }
        ring_expire(&reader, now, is_odd);
    }
    free(area);
}

/* Ids are few, so that messages meet, and name no process or file of this machine. */
static void confine(struct message *message, size_t size)
{
    struct hello_message *hello = (struct hello_message *)message;

    message->type %= MOST_TYPES;
    message->image %= FEW;
    message->tid = NO_SUCH_PID + message->tid % (2 * FEW);
    if (message->type == MESSAGE_HELLO && size >= sizeof *hello) {
        hello->pid = NO_SUCH_PID + hello->pid % FEW;
        hello->parent_pid = NO_SUCH_PID + hello->parent_pid % FEW;
        hello->forked_from %= FEW;
        hello->pid_namespace = proc_pid_namespace(getpid());
    }
    for (size_t i = sizeof(struct module_message); message->type == MESSAGE_MODULE && i < size; i++)
        if (((char *)message)[i] == '/')
            ((char *)message)[i] = '_';
}

/* Each message is a byte that counts its words, and the words. */
static void send_messages(struct capture *capture, struct cursor in)
{
    for (int64_t time = capture->origin;; time += 1000) {
        const size_t size = sizeof(struct message) + 8 * take_number(&in, 1);
        const void *bytes = cursor_bytes(&in, size);

        if (!bytes)
            return;

        struct message *message = memcpy(xmalloc(size), bytes, size);

        confine(message, size);
        agent_message_handle(capture, message, size, time);
        free(message);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trial trial;

    read_as_claims(data, size);
    send_messages(
        trial_begin(&trial, PROFILE_CPU | PROFILE_WALL | PROFILE_HEAP | PROFILE_GPU, true),
        cursor_over(data, size));
    trial_end(&trial);
    return 0;
}
