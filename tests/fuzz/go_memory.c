/* The memory of a Go program: its goroutines with their stacks and labels, its threads, the buckets
 * of its heap and mutex profiles, and its statistics. It is read twice, and changes in between. */
#include "memory.h"
#include "recorder.h"

#include "runtime/go/goroutines.h"

#include <fcntl.h>

enum { TID, CHANGED_PIECE, CHANGED_WORD, CHANGE }; /* the facts */
enum { START = 0x400000 };

static void read_everything(struct capture *capture, struct thread *thread, struct goroutines *set)
{
    set->due = set->ledger.since;
    runtimes_read_heap(capture, thread->process, true);
    runtimes_poll(capture, clock_now() + SECOND);
    runtimes_flush(capture, clock_now());
    go_find_monitor(&set->go);
    go_current(&set->go, thread);
}

static void examine(const uint64_t facts[FACT_COUNT])
{
    struct capture *capture = shared_capture();
    struct thread *thread = begin_process(capture, NO_SUCH_PID, go_program(), START);

    runtimes_interpret(capture, thread->process);

    struct goroutines *set = thread->process->runtimes[0];

    REQUIRE(set);
    thread->local_tid = (pid_t)facts[TID];
    set->go.layout = module_go_layout(set->go.module);
    set->go.memory = memory_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    read_everything(capture, thread, set);
    REQUIRE(!copied_pid || set->all.count > 4);

    const struct piece *piece =
        pieces.count ? &pieces.items[facts[CHANGED_PIECE] % pieces.count] : NULL;

    if (piece)
        ARRAY_PUSH(pieces, (struct piece){piece->address + facts[CHANGED_WORD] % 32 * 8, 8 * 4UL,
                                          (const uint8_t *)&facts[CHANGE]});
    read_everything(capture, thread, set);
    process_end(capture, thread->process, clock_now());
    memory_fd = -1;
}
