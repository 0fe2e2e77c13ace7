/* CPython. The agent sends a chain of Python frames with each stack that it takes, and the recorder
 * reads one itself while a thread is at rest. A chain that is read any later than its stack
 * seldom belongs to it, so perf's samples get none. */
#include "runtime/python/process.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "capture/stacks/stacks.h"
#include "symbols/module_private.h"

enum { MOST_WAITING = 256, MOST_LINKS = 2 * PYTHON_MOST_FRAMES + 4 };

static void *probe(const struct image *image)
{
    return interpreter_probe(image);
}

static void release(void *code)
{
    interpreter_free(code);
}

static void *attach(struct capture *capture, struct process *process, struct module *module,
                    uint64_t bias)
{
    const struct module_identity *identity = module_identity(module);
    const char *file = path_last_part(identity->path);
    struct python_process *python = NEW(struct python_process);

    *python = (struct python_process){.capture = capture,
                                      .process = process,
                                      .interpreter = module->code,
                                      .bias = bias,
                                      .code_start = identity->start,
                                      .code_end = identity->end,
                                      .is_alone = text_starts_with(file, "python3") ||
                                                  text_starts_with(file, "libpython3")};
    outside_begin(python);
    if (!python->interpreter->is_known)
        capture_warn(capture, "unknown python",
                     "%s is a version or build of Python that Vigil cannot read, so its stacks "
                     "have only native frames. Use a 64-bit release of CPython " PYTHON_VERSIONS
                     ".",
                     identity->path);
    return python;
}

static bool interprets(const void *state)
{
    return ((const struct python_process *)state)->interpreter->is_known;
}

static struct waiting_chain *find_waiting(struct python_process *python, pid_t tid,
                                          bool is_of_timer)
{
    ARRAY_EACH (waiting, python->waiting)
        if (waiting->tid == tid && (!tid || waiting->is_of_timer == is_of_timer))
            return waiting;
    return NULL;
}

/* A chain stays behind only if its stack was dropped, so any may be overwritten in the end. */
static struct waiting_chain *begin_waiting(struct python_process *python, pid_t tid,
                                           const struct python_news *news)
{
    struct waiting_chain *waiting = find_waiting(python, tid, news->is_of_timer);
    const size_t spare =
        python->waiting.count < MOST_WAITING ? python->waiting.count : (size_t)tid % MOST_WAITING;

    if (!waiting && !(waiting = find_waiting(python, 0, false)))
        waiting = ARRAY_AT(python->waiting, spare);
    *waiting = (struct waiting_chain){waiting->chain, tid, news->is_of_timer, false, news->sp};
    waiting->chain.links.count = 0;
    return waiting;
}

static void hear_links(struct python_process *python, pid_t tid, const struct python_news *news,
                       struct cursor *in)
{
    const size_t count = cursor_left(in) / sizeof(struct python_link);
    struct waiting_chain *waiting = news->first ? find_waiting(python, tid, news->is_of_timer)
                                                : begin_waiting(python, tid, news);

    if (!waiting || waiting->sp != news->sp || waiting->chain.links.count != news->first ||
        news->first + count > MOST_LINKS)
        return;
    ARRAY_RESERVE(waiting->chain.links, news->first + count);
    memcpy(waiting->chain.links.items + news->first, in->at, count * sizeof(struct python_link));
    waiting->chain.links.count += count;
    waiting->chain.end = MIN(news->end, CHAIN_BROKEN);
    waiting->is_whole = news->kind == NEWS_OF_LAST_LINKS;
}

static bool take(struct cursor *in, void *to, size_t size)
{
    const void *bytes = cursor_bytes(in, size);

    return bytes && memcpy(to, bytes, size);
}

static void hear(void *state, struct thread *thread, const void *bytes, size_t size)
{
    struct python_process *python = state;
    struct cursor in = cursor_over(bytes, size);
    struct python_news news;
    struct python_code code;

    if (!take(&in, &news, sizeof news))
        return;
    if (news.kind != NEWS_OF_CODE)
        hear_links(python, thread->tid, &news, &in);
    else if (take(&in, &code, sizeof code) && python_code_size(&code) <= cursor_left(&in))
        codes_add(&python->interpreter->codes, stacks_namer(python->capture->stacks),
                  python->process->pid, &code, in.at);
}

static bool has_own_code(const struct python_process *python, const struct unwound *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (stack->frames[i].position - python->bias - python->code_start <
            python->code_end - python->code_start)
            return true;
    return false;
}

static const struct unwound *merge(void *state, struct thread *thread, enum stack_moment moment,
                                   const struct unwound *stack)
{
    static const struct chain none;
    struct python_process *python = state;
    const struct chain *chain = &none;
    struct waiting_chain *waiting;

    if (moment == MOMENT_AT_REST) {
        if (stack->end != UNWIND_COMPLETE || has_own_code(python, stack))
            chain = outside_chain(python, thread);
    } else if ((waiting = find_waiting(python, thread->tid, moment == MOMENT_OF_TIMER))) {
        if (waiting->is_whole && waiting->sp == stack->leaf.value[REGISTER_SP])
            chain = &waiting->chain;
        waiting->tid = 0;
    }
    return merge_frames(python, chain, stack);
}

static void detach(void *state, int64_t time)
{
    struct python_process *python = state;

    (void)time;
    ARRAY_EACH (waiting, python->waiting)
        ARRAY_FREE(waiting->chain.links);
    ARRAY_FREE(python->waiting);
    outside_end(python);
    free(python);
}

const struct runtime python_runtime = {
    .name = "Python",
    .telltale = "_PyEval_EvalFrameDefault",
    .if_unprobed = "has Python in it but does not export its symbols, so Python's frames are not "
                   "shown: link it with -rdynamic",
    .probe = probe,
    .release = release,
    .attach = attach,
    .interprets = interprets,
    .hear = hear,
    .merge = merge,
    .is_gil = outside_is_gil,
    .detach = detach,
};
