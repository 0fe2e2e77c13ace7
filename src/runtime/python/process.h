/* One process image that runs Python. */
#ifndef VIGIL_RUNTIME_PYTHON_PROCESS_H
#define VIGIL_RUNTIME_PYTHON_PROCESS_H

#include "capture/tasks/tree.h"
#include "runtime/python/interpreter.h"

struct chain {
    ARRAY(struct python_link) links;
    enum python_end end;
};

/* A chain from the agent, until the stack that it belongs to arrives. */
struct waiting_chain {
    struct chain chain;
    pid_t tid; /* 0 if the slot is free */
    bool is_of_timer, is_whole;
    uint64_t sp;
};

struct python_process {
    struct python_reader reader; /* first, so that a reader is its process */
    struct capture *capture;
    struct process *process;
    struct interpreter *interpreter;
    uint64_t bias, code_start, code_end;
    bool is_alone; /* Its file holds nothing but Python. */

    ARRAY(struct waiting_chain) waiting;

    /* For reading from outside. */
    pid_t tid;
    struct map states; /* by thread id */
    struct chain chain;
    struct buffer bytes;
};

/* outside.c */
void outside_begin(struct python_process *python);
void outside_end(struct python_process *python);
/* The thread must be at rest. Valid until the next call. */
const struct chain *outside_chain(struct python_process *python, const struct thread *thread);
bool outside_is_gil(void *state, struct thread *thread, uint64_t futex, pid_t *holder);

/* merge.c */
/* Valid until the next call. */
const struct unwound *merge_frames(struct python_process *python, const struct chain *chain,
                                   const struct unwound *native);

#endif
