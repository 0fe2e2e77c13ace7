/* A Python thread's frames and code objects in any version's layout, read from outside, sent on as
 * the agent would, and put among native frames. */
#include "memory.h"
#include "recorder.h"

#include "runtime/python/process.h"

/* The facts. VERSION is the address of Py_Version, or before 3.11 the minor number. */
enum { VERSION, RUNTIME, DESCRIPTOR, FUTEX, DICE };
enum { START = 0x400000, NATIVE_FRAMES = 16 };

static const void *find_symbol(const void *context, const char *name, size_t size)
{
    static uint64_t bytes[128];
    const uint64_t *facts = context;
    const bool is_runtime = strcmp(name, "_PyRuntime") == 0;

    if (is_runtime || strcmp(name, "Py_Version") == 0)
        return read_pieces(facts[is_runtime ? RUNTIME : VERSION], bytes, size) ? bytes : NULL;
    return strcmp(name, facts[VERSION] == 9 ? "PyCMethod_New" : "Py_NewRef") == 0 ? bytes : NULL;
}

/* Its frames lie around the chain's anchors, and the dice say which are the evaluator's. */
static const struct unwound *native_stack(const struct python_process *python, uint64_t dice)
{
    static struct unwound native;
    const uint64_t evaluator = python->interpreter->evaluator + python->bias;
    uint64_t sp = 0;

    native.count = 0;
    native.end = dice % 4 ? UNWIND_COMPLETE : UNWIND_TOO_DEEP;
    for (size_t i = 0; native.count < NATIVE_FRAMES - dice / 4 % NATIVE_FRAMES; i++) {
        const struct python_link *link =
            i < python->chain.links.count ? &python->chain.links.items[i] : NULL;
        const uint64_t others[] = {evaluator, evaluator, START, 8};

        if (link && link->code)
            continue;
        sp = link ? link->place : sp + 64;
        native.frames[native.count] =
            (struct stack_frame){.position = others[dice >> (8 + 2 * native.count) & 3], .sp = sp};
        native.count++;
    }
    return &native;
}

static void check(const struct unwound *merged)
{
    REQUIRE(merged->count <= UNWIND_MAX_FRAMES);
    for (size_t i = 0; i < merged->count; i++)
        REQUIRE(merged->frames[i].kind != SOURCE_FRAME || merged->frames[i].code);
}

static void send_as_agent(struct capture *capture, struct thread *thread, const struct chain *chain)
{
    const struct python_news news = {NEWS_OF_LAST_LINKS, 0, chain->end};
    struct buffer tail = {0};

    buffer_add(&tail, &news, sizeof news);
    buffer_add(&tail, chain->links.items, chain->links.count * sizeof *chain->links.items);
    runtimes_hear(capture, thread, tail.bytes, tail.size);
    buffer_free(&tail);
    /* The program can send anything. */
    ARRAY_EACH (piece, pieces)
        runtimes_hear(capture, thread, piece->bytes, piece->size);
}

static void read_thread(struct thread *thread, struct python_process *python, const uint64_t *facts)
{
    struct python_reader *reader = &python->reader;
    const struct python_state state =
        python_state_find(reader, (struct python_thread){facts[DESCRIPTOR]}, 64);

    python->chain.end = python_chain_read(reader, state.address);
    REQUIRE(!copied_pid || (python->chain.end == CHAIN_WHOLE && python->chain.links.count > 3));
    ARRAY_EACH (link, python->chain.links)
        REQUIRE(!link->code || codes_know(&python->interpreter->codes, link->code));
    python_gil_holder(reader, state.gil);
    runtimes_is_gil(thread, facts[FUTEX], &(pid_t){0});

    const struct unwound *native = native_stack(python, facts[DICE]);

    check(merge_frames(python, &python->chain, native));
    send_as_agent(python->capture, thread, &python->chain);
    check(runtimes_merge(python->capture, thread, MOMENT_OF_CALL, native));
}

static void examine(const uint64_t facts[FACT_COUNT])
{
    struct capture *capture = shared_capture();
    struct python_process *python = NULL;
    struct python_layout layout;

    if (!python_layout_find(&layout, find_symbol, facts))
        return;

    /* Any interpreter will do for the native side. */
    struct thread *thread = begin_process(capture, NO_SUCH_PID, "/usr/bin/python3", START);

    REQUIRE(runtimes_interpret(capture, thread->process));
    for (size_t i = 0; !python; i++)
        python = thread->process->runtimes[i];
    codes_free(&python->interpreter->codes);
    python->interpreter->codes = (struct codes){layout.minor};
    python->interpreter->layout = layout;
    python->reader.runtime = facts[RUNTIME];
    python->reader.memo = NEW(struct python_memo);
    read_thread(thread, python, facts);
    process_end(capture, thread->process, clock_now());
}
