#include "runtime/runtime.h"

#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"
#include "capture/tasks/holds.h"
#include "capture/tasks/tree.h"
#include "symbols/elf/guard.h"
#include "symbols/elf/image.h"

extern const struct runtime go_runtime, jit_runtime, python_runtime;

/* Recordings know a runtime by its place here, so a new one goes last. */
const struct runtime *const runtimes[RUNTIME_LIMIT] = {&go_runtime, &jit_runtime, &python_runtime};

/* `i` is its place. */
#define EACH_RUNTIME_WITH(member)                             \
    for (size_t i = 0; i < RUNTIME_LIMIT && runtimes[i]; i++) \
        if (runtimes[i]->member)

const struct runtime *runtime_probe(const struct image *image, void **code)
{
    EACH_RUNTIME_WITH (probe)
        if ((*code = runtimes[i]->probe(image)))
            return runtimes[i];
    return NULL;
}

const struct runtime *runtime_of_generated_code(void)
{
    EACH_RUNTIME_WITH (adopt)
        return runtimes[i];
    abort();
}

static int64_t current_moment;

void runtimes_set_moment(int64_t time)
{
    current_moment = time;
}

int64_t runtimes_moment(void)
{
    return current_moment ? current_moment : clock_now();
}

bool file_has_own_heap(const char *path)
{
    struct stat status;
    struct image *image = image_open(path, &status);
    const unsigned guard = guard_enter();
    void *code;
    const struct runtime *runtime = image ? runtime_probe(image, &code) : NULL;

    if (runtime)
        runtime->release(code);
    image_free(image);
    return guard_leave(guard) && runtime && runtime->has_own_heap;
}

const char *runtime_with_own_heap(uint64_t set)
{
    EACH_RUNTIME_WITH (has_own_heap)
        if (set >> i & 1)
            return runtimes[i]->name;
    return NULL;
}

const char *runtime_task_word(uint64_t set)
{
    EACH_RUNTIME_WITH (task)
        if (set >> i & 1)
            return runtimes[i]->task;
    return "task";
}

bool is_task_word(const char *word)
{
    EACH_RUNTIME_WITH (task)
        if (strcmp(word, runtimes[i]->task) == 0)
            return true;
    return false;
}

bool is_collector_function(const char *name)
{
    EACH_RUNTIME_WITH (collector)
        for (const char *const *function = runtimes[i]->collector; *function; function++)
            if (strcmp(name, *function) == 0)
                return true;
    return false;
}

const char *language_with_hidden_heap(const char *path)
{
    EACH_RUNTIME_WITH (hides_heap)
        if (runtimes[i]->hides_heap(path))
            return runtimes[i]->hides_heap(path);
    return NULL;
}

const char *runtime_advice_on(const char *function)
{
    EACH_RUNTIME_WITH (telltale)
        if (strcmp(function, runtimes[i]->telltale) == 0)
            return runtimes[i]->if_unprobed;
    return NULL;
}

static void attach_new(struct capture *capture, struct process *process)
{
    EACH_RUNTIME_WITH (attach) {
        uint64_t bias;
        struct module *module = address_space_runtime(process->space, i, &bias);

        if (!module || process->runtimes[i])
            continue;
        process->record.runtimes |= 1 << i;
        process_redefine(capture, process);
        process->runtimes[i] = runtimes[i]->attach(capture, process, module, bias);
    }
}

/* The place of the runtime that interprets the process, or -1. */
static int interpreter_of(const struct process *process)
{
    EACH_RUNTIME_WITH (interprets)
        if (process->runtimes[i] && runtimes[i]->interprets(process->runtimes[i]))
            return (int)i;
    return -1;
}

bool runtimes_interpret(struct capture *capture, struct process *process)
{
    attach_new(capture, process);
    return interpreter_of(process) >= 0;
}

void runtimes_hear(struct capture *capture, struct thread *thread, const void *bytes, size_t size)
{
    attach_new(capture, thread->process);

    const int i = interpreter_of(thread->process);

    if (i >= 0)
        runtimes[i]->hear(thread->process->runtimes[i], thread, bytes, size);
}

const struct unwound *runtimes_merge(struct capture *capture, struct thread *thread,
                                     enum stack_moment moment, const struct unwound *native)
{
    attach_new(capture, thread->process);

    const int i = interpreter_of(thread->process);

    return i < 0 ? native
                 : runtimes[i]->merge(thread->process->runtimes[i], thread, moment, native);
}

uint64_t runtimes_cross(struct process *process, const struct stack_copy *copy,
                        struct unwound *unwound)
{
    EACH_RUNTIME_WITH (cross)
        if (process->runtimes[i])
            return runtimes[i]->cross(process->runtimes[i], copy, unwound);
    return 0;
}

bool runtimes_is_gil(struct thread *thread, uint64_t futex, pid_t *holder)
{
    const int i = interpreter_of(thread->process);

    return i >= 0 && runtimes[i]->is_gil(thread->process->runtimes[i], thread, futex, holder);
}

int64_t runtimes_label(struct capture *capture, struct thread *thread, int64_t stack)
{
    attach_new(capture, thread->process);
    EACH_RUNTIME_WITH (label)
        if (thread->process->runtimes[i])
            return runtimes[i]->label(thread->process->runtimes[i], thread, stack);
    return thread->labels;
}

void runtimes_claim(struct capture *capture, struct thread *thread, struct wait *wait)
{
    attach_new(capture, thread->process);
    EACH_RUNTIME_WITH (claim)
        if (thread->process->runtimes[i])
            runtimes[i]->claim(thread->process->runtimes[i], thread, wait);
}

void runtimes_credit(struct process *process, const struct owner *owner, int64_t amount)
{
    EACH_RUNTIME_WITH (credit)
        if (process->runtimes[i])
            runtimes[i]->credit(process->runtimes[i], owner, amount);
}

void runtimes_poll(struct capture *capture, int64_t now)
{
    ARRAY_EACH (process, capture->tree->processes) {
        if ((*process)->rest.is_passed_over)
            continue;
        /* Without an agent or perf, nothing else may ever ask what it has mapped. A runtime with a
         * heap of its own has threads. */
        if (!(*process)->space_is_known && (*process)->threads.count > 1 &&
            capture_wants(capture, PROFILE_HEAP))
            process_read_maps(*process);
        attach_new(capture, *process);
        EACH_RUNTIME_WITH (poll)
            if ((*process)->runtimes[i])
                runtimes[i]->poll((*process)->runtimes[i], now);
    }
    holds_tend(capture, now);
}

void runtimes_flush(struct capture *capture, int64_t now)
{
    ARRAY_EACH (process, capture->tree->processes)
        EACH_RUNTIME_WITH (flush)
            if ((*process)->runtimes[i])
                runtimes[i]->flush((*process)->runtimes[i], now);
}

void runtimes_detach(struct capture *capture, struct process *process, int64_t time)
{
    attach_new(capture, process); /* The briefest image is still noted as what it was. */
    EACH_RUNTIME_WITH (detach)
        if (process->runtimes[i])
            runtimes[i]->detach(process->runtimes[i], time);
    memset(process->runtimes, 0, sizeof process->runtimes);
}

void runtimes_read_heap(struct capture *capture, struct process *process, bool is_urgent)
{
    attach_new(capture, process);
    EACH_RUNTIME_WITH (read_heap)
        if (process->runtimes[i])
            runtimes[i]->read_heap(process->runtimes[i], is_urgent);
}

enum birth runtimes_see_birth(struct capture *capture, struct process *process)
{
    discover_image(capture, process);
    attach_new(capture, process);
    EACH_RUNTIME_WITH (see_birth)
        if (process->runtimes[i])
            return runtimes[i]->see_birth(process->runtimes[i]);
    return BIRTH_AFTER_START;
}

pid_t runtimes_take_keeper(struct process *process)
{
    EACH_RUNTIME_WITH (take_keeper)
        if (process->runtimes[i])
            return runtimes[i]->take_keeper(process->runtimes[i]);
    return 0;
}
