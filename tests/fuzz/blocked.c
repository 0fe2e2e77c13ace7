/* A blocked thread as /proc shows it, with any name and any registers, and the lock in its memory
 * that blame takes it to wait for. */
#include "memory.h"
#include "recorder.h"

#include "capture/blame/awaited.h"
#include "capture/sources/blocked.h"

#include <inttypes.h>

enum { NUMBER, ARGUMENTS, SP = ARGUMENTS + 6, PC, NAME }; /* the facts; a name takes two */
enum { STACK_START = 4096, THREADS = 8 };

static void give_file(struct thread *thread, enum thread_file file, struct buffer *text)
{
    thread->files.open[file] = file_holding(text->bytes, text->size) + 1;
    buffer_free(text);
}

/* A name may hold parentheses, spaces and numbers, and must not shift the fields after it. */
static void give_stat(struct thread *thread, const char *name)
{
    struct buffer text = {0};
    struct task_stat stat;

    buffer_printf(&text, "%d (%.15s) S 7 8 8 0 -1 64 1 0 0 0 3 2 0 0 20 0 8 0 9 9 9 9 1 2 %d 0 0\n",
                  thread->tid, name, STACK_START);
    REQUIRE(proc_parse_stat(buffer_text(&text), &stat) && stat.state == 'S' && stat.parent == 7);
    REQUIRE(stat.stack_start == STACK_START && strncmp(stat.name, name, 15) == 0);
    give_file(thread, THREAD_STAT, &text);
}

static void give_call(struct thread *thread, const uint64_t *facts)
{
    struct buffer text = {0};

    buffer_printf(&text, "%d", (int)facts[NUMBER]);
    for (size_t i = (int)facts[NUMBER] < 0 ? SP : ARGUMENTS; i <= PC; i++)
        buffer_printf(&text, " 0x%" PRIx64, facts[i]);
    give_file(thread, THREAD_SYSCALL, &text);
    buffer_add_text(&text, "1 1 0\n");
    give_file(thread, THREAD_SCHEDSTAT, &text);
}

static void examine(const uint64_t facts[FACT_COUNT])
{
    struct capture *capture = shared_capture();
    struct thread *thread = begin_process(capture, NO_SUCH_PID, NULL, 0);

    for (pid_t i = 1; i < THREADS; i++)
        thread_begin(capture, thread->process, NO_SUCH_PID + i, clock_now());
    give_stat(thread, (const char *)&facts[NAME]);
    give_call(thread, facts);

    const struct sighting seen = blocked_look(capture, thread, clock_now());

    REQUIRE(seen.kind == SEEN_BLOCKED && seen.wait.stack);
    if (seen.wait.awaited.kind == AWAITS_FUTEX) {
        const struct holding holding = futex_holding(capture, thread, &seen.wait.awaited);

        REQUIRE(!holding.holder || holding.holder->process == thread->process);
    }
    process_end(capture, thread->process, clock_now());
}
