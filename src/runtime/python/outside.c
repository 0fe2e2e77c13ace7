/* Reads a process from outside: for a thread that is blocked, or that ptrace has stopped. */
#include "runtime/python/process.h"

#include "capture/stacks/stacks.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_STATES = 1 << 14, MOST_INTERPRETERS = 256, GIL_SIZE = 216 };

static bool read_memory(struct python_reader *reader, void *to, uint64_t from, size_t size)
{
    return process_read_memory(((struct python_process *)reader)->tid, from, to, size) ==
           (ssize_t)size;
}

static bool describe(struct python_reader *reader, const struct python_code *code)
{
    struct python_process *python = (struct python_process *)reader;
    struct codes *codes = &python->interpreter->codes;

    if (codes_know(codes, code->id))
        return true;

    uint8_t *parts = (uint8_t *)buffer_reserve(&python->bytes, python_code_size(code));

    if (!python_code_copy(reader, code, parts))
        return false;
    codes_add(codes, stacks_namer(python->capture->stacks), python->process->pid, code, parts);
    return true;
}

static void add_link(struct python_reader *reader, struct python_link link)
{
    ARRAY_PUSH(((struct python_process *)reader)->chain.links, link);
}

void outside_begin(struct python_process *python)
{
    python->reader = (struct python_reader){&python->interpreter->layout,
                                            python->interpreter->runtime + python->bias,
                                            NULL,
                                            read_memory,
                                            describe,
                                            add_link};
}

void outside_end(struct python_process *python)
{
    free(python->reader.memo);
    map_free(&python->states);
    ARRAY_FREE(python->chain.links);
    buffer_free(&python->bytes);
}

/* glibc keeps a thread's list of robust mutexes in its descriptor, and tells the kernel where. */
static struct python_thread identity_of(const struct thread *thread)
{
    uint64_t head = 0;
    size_t size;

    syscall(SYS_get_robust_list, thread->tid, &head, &size);
    return (struct python_thread){head,
                                  (uint64_t)(thread->local_tid ? thread->local_tid : thread->tid)};
}

static uint64_t state_of(struct python_process *python, const struct thread *thread)
{
    const struct python_thread identity = identity_of(thread);
    uint64_t state = map_get(&python->states, (uint64_t)thread->tid);

    if (python_state_is_active(&python->reader, state, identity))
        return state;
    if (python->states.count > 2 * python->process->threads.count)
        map_free(&python->states);
    if ((state = python_state_find(&python->reader, identity, MOST_STATES).address))
        map_put(&python->states, (uint64_t)thread->tid, state);
    return state;
}

const struct chain *outside_chain(struct python_process *python, const struct thread *thread)
{
    python->tid = thread->tid;
    python->chain.links.count = 0;
    if (!python->reader.memo)
        python->reader.memo = NEW(struct python_memo);

    const uint64_t state = state_of(python, thread);

    python->chain.end = state ? python_chain_read(&python->reader, state) : CHAIN_WHOLE;
    if (python->chain.end == CHAIN_BROKEN)
        map_remove(&python->states, (uint64_t)thread->tid);
    return &python->chain;
}

static pid_t thread_with(struct python_process *python, uint64_t state)
{
    MAP_EACH (entry, python->states) {
        const struct thread *thread =
            entry->value == state ? tree_thread(python->capture->tree, (pid_t)entry->key) : NULL;

        if (thread && python_state_belongs(&python->reader, state, identity_of(thread)))
            return thread->tid;
    }
    ARRAY_EACH (thread, python->process->threads)
        if (python_state_belongs(&python->reader, state, identity_of(*thread))) {
            map_put(&python->states, (uint64_t)(*thread)->tid, state);
            return (*thread)->tid;
        }
    return 0;
}

bool outside_is_gil(void *state, struct thread *thread, uint64_t futex, pid_t *holder)
{
    struct python_process *python = state;
    struct python_reader *reader = &python->reader;

    python->tid = thread->tid;

    uint64_t interpreter = python_word(reader, reader->runtime, RUNTIME_INTERPRETERS);

    for (size_t i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
        const uint64_t gil = python_gil_of(reader, interpreter);

        if (futex - (gil + reader->layout->at[GIL_START]) < GIL_SIZE) {
            const uint64_t holding = python_gil_holder(reader, gil);

            *holder = holding ? thread_with(python, holding) : 0;
            return true;
        }
        interpreter = python_word(reader, interpreter, INTERPRETER_NEXT);
    }
    return false;
}
