#include "runtime/go/process.h"

#include "base/text/escape.h"
#include "capture/stacks/stacks.h"
#include "unwind/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

/* The runtime's values, which it keeps stable for debuggers. */
enum {
    G_RUNNABLE = 1,
    G_RUNNING = 2,
    G_IN_CALL = 3,
    G_WAITING = 4,
    G_COPYING_STACK = 8,
    G_PREEMPTED = 9,
    G_LEAKED = 10,
    G_BEING_SCANNED = 0x1000,
};
enum { WIDEST_GAP = 512 }; /* between two objects that are read together */
enum { LARGEST_STACK_READ = 256 << 10, MOST_STACK_READS = 4, MOST_MACHINES = 20000 };

void go_process_free(struct go_process *go)
{
    if (go->memory > 0)
        close(go->memory);
    map_free(&go->machines);
    buffer_free(&go->bytes);
}

pid_t go_live_thread(const struct go_process *go)
{
    return go->process->threads.count ? go->process->threads.items[0]->tid : go->process->pid;
}

static bool read_exactly(const struct go_process *go, uint64_t address, void *into, size_t size)
{
    return process_read_memory(go_live_thread(go), address, into, size) == (ssize_t)size;
}

static uint64_t read_word(const struct go_process *go, uint64_t address)
{
    uint64_t word;

    return read_exactly(go, address, &word, sizeof word) ? word : 0;
}

/* The runtime starts a second thread before any of the program runs. The child of a fork has only
 * one, and the goroutines in its memory are its parent's. */
bool go_has_started(struct go_process *go)
{
    const struct process *process = go->process;

    if (!go->layout &&
        (process->threads.count > 1 ||
         (!process->has_perf && proc_status_field(process->pid, process->pid, "Threads") > 1)))
        go->layout = module_go_layout(go->module);
    return go->layout;
}

bool go_read(const struct go_process *go, uint64_t address, void *into, size_t size)
{
    return pread(go->memory, into, size, (off_t)address) == (ssize_t)size;
}

uint64_t go_read_word(const struct go_process *go, uint64_t address)
{
    uint64_t word;

    return go_read(go, address, &word, sizeof word) ? word : 0;
}

static bool has_witness(struct go_process *go, const struct go_witness *witness)
{
    char *code = buffer_reserve(&go->bytes, witness->size);

    return !witness->size || (go_read(go, go->bias + witness->address, code, witness->size) &&
                              hash_bytes(code, witness->size) == witness->hash);
}

/* The tree hears of an exec late, so the process must show that it is this program. */
bool go_open_memory(struct go_process *go)
{
    const struct process *process = go->process;
    struct task_stat stat;
    char path[64];

    if (go->memory || !go_has_started(go))
        return go->memory > 0;
    snprintf(path, sizeof path, "/proc/%d/task/%d/mem", process->pid, go_live_thread(go));
    go->memory = open(path, O_RDWR | O_CLOEXEC);
    if (go->memory < 0 && (errno == EACCES || errno == EPERM || errno == EMFILE))
        return false;
    if (go->memory > 0 && proc_stat(process->pid, go_live_thread(go), &stat) &&
        (!process->stack_start || stat.stack_start == process->stack_start) &&
        has_witness(go, &go->layout->witnesses[0]) && has_witness(go, &go->layout->witnesses[1]))
        return true;
    if (go->memory > 0)
        close(go->memory);
    go->memory = 0;
    return false;
}

/* Neighbours are read as one piece, since the kernel looks up the pages for each piece anew. */
static bool read_in_runs(struct go_process *go, const uint64_t *addresses, size_t count,
                         size_t size, uint8_t *bytes)
{
    struct iovec there[IOV_MAX];
    size_t offsets[IOV_MAX], runs = 0, total = 0;

    for (size_t i = 0; i < count; i++) {
        const uint64_t gap = i ? addresses[i] - addresses[i - 1] - size : UINT64_MAX;
        const size_t added = gap <= WIDEST_GAP ? gap + size : size;

        if (gap > WIDEST_GAP)
            there[runs++] = (struct iovec){(void *)(uintptr_t)addresses[i]};
        there[runs - 1].iov_len += added;
        total += added;
        offsets[i] = total - size;
    }
    if (process_vm_readv(go_live_thread(go), &(struct iovec){bytes, total}, 1, there, runs, 0) !=
        (ssize_t)total)
        return false;
    for (size_t i = 1; i < count; i++)
        memmove(bytes + i * size, bytes + offsets[i], size);
    return true;
}

const uint8_t *go_read_many(struct go_process *go, const uint64_t *addresses, size_t count,
                            size_t size)
{
    uint8_t *bytes = (uint8_t *)buffer_reserve(&go->bytes, count * (size + WIDEST_GAP));

    if (read_in_runs(go, addresses, count, size, bytes))
        return bytes;
    /* That thread may be the first to have ended. */
    for (size_t i = 0; i < count; i++)
        if (go->memory <= 0 || !go_read(go, addresses[i], bytes + i * size, size))
            return NULL;
    return bytes;
}

void go_set(const struct go_process *go, struct go_setting *setting, uint64_t address,
            uint64_t before, uint64_t value)
{
    if (pwrite(go->memory, &value, sizeof value, (off_t)address) == sizeof value)
        *setting = (struct go_setting){address, before, value};
}

void go_put_back(const struct go_process *go, const struct go_setting *setting)
{
    if (setting->address && go_read_word(go, setting->address) == setting->written)
        go_set(go, &(struct go_setting){0}, setting->address, 0, setting->before);
}

uint64_t go_find_monitor(struct go_process *go)
{
    const struct go_layout *layout = go->layout;
    uint64_t machine = layout->has_goroutines ? read_word(go, go->bias + layout->machines) : 0;

    for (size_t i = 0; machine && i < MOST_MACHINES; i++) {
        const uint64_t closure = read_word(go, machine + layout->first_function);
        const char *name =
            closure ? module_go_function(go->module, read_word(go, closure) - go->bias) : NULL;

        if (name && strcmp(name, "runtime.sysmon") == 0)
            return machine;
        machine = read_word(go, machine + layout->next_machine);
    }
    return 0;
}

pid_t go_thread_of(const struct go_process *go, uint64_t machine)
{
    enum { FIRST_THREADS = 64 };
    const int64_t local = (int64_t)read_word(go, machine + go->layout->tid);
    const pid_t pid = go->process->pid;
    pid_list tids = {0};
    pid_t found = 0;

    if (local > 0)
        proc_add_threads(pid, &tids);
    /* Some kernels do not give the id in its own pid namespace. */
    for (size_t i = 0; i < MIN(tids.count, FIRST_THREADS) && !found; i++) {
        const int64_t inner = proc_status_field(pid, tids.items[i], "NSpid");

        found = (inner > 0 ? inner : tids.items[i]) == local ? tids.items[i] : 0;
    }
    ARRAY_FREE(tids);
    return found;
}

size_t go_list(struct go_process *go, size_t first, uint64_t addresses[GO_BATCH])
{
    /* The runtime stores a longer array before its length. */
    const uint64_t length = read_word(go, go->bias + go->layout->goroutine_count);
    const size_t count = length > first ? MIN(length - first, GO_BATCH) : 0;
    const uint64_t array = count ? read_word(go, go->bias + go->layout->goroutines) : 0;

    /* An array that was replaced meanwhile may have been collected. */
    return array && read_exactly(go, array + first * 8, addresses, count * 8) &&
                   read_word(go, go->bias + go->layout->goroutines) == array
               ? count
               : 0;
}

static enum thread_state state_of_text(const char *reason)
{
    static const struct {
        const char *prefix;
        enum thread_state state;
    } states[] = {
        {"sleep", STATE_SLEEP},        {"select (no cases)", STATE_SLEEP},
        {"select", STATE_POLL},        {"IO wait", STATE_IO},
        {"chan ", STATE_LOCK},         {"sync.", STATE_LOCK},
        {"semacquire", STATE_LOCK},    {"coroutine", STATE_LOCK},
        {"preempted", STATE_RUNNABLE},
    };

    for (size_t i = 0; i < COUNT(states); i++)
        if (text_starts_with(reason, states[i].prefix))
            return states[i].state;
    return STATE_OTHER;
}

/* Reasons are numbered differently in each release, so they are told by the runtime's own words. */
static enum thread_state state_of_reason(struct go_process *go, uint8_t reason)
{
    uint64_t string[2];
    char text[48] = "";

    if (go->reason_states[reason])
        return go->reason_states[reason];
    if (read_exactly(go, go->bias + go->layout->reasons + reason * sizeof string, string,
                     sizeof string))
        read_exactly(go, string[0], text, MIN(string[1], sizeof text - 1));
    return go->reason_states[reason] = state_of_text(text);
}

static uint64_t word_at(const uint8_t *bytes, uint64_t offset)
{
    uint64_t word;

    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static struct go_view decode(struct go_process *go, const uint8_t *g)
{
    const struct go_layout *layout = go->layout;
    const uint32_t status = (uint32_t)word_at(g, layout->status) & ~(uint32_t)G_BEING_SCANNED;
    const bool waits = status == G_WAITING || status == G_LEAKED || status == G_COPYING_STACK;
    struct go_view view = {
        .id = word_at(g, layout->id),
        .start = word_at(g, layout->start),
        .labels = word_at(g, layout->labels),
        .stack_low = word_at(g, layout->stack),
        .stack_high = word_at(g, layout->stack + 8),
        .switches = g[layout->switches],
    };

    if (status == G_IN_CALL) {
        view.place = GO_ON_THREAD;
        view.is_in_call = true;
        view.sp = word_at(g, layout->call_sp);
        view.pc = word_at(g, layout->call_pc);
    } else if (status == G_RUNNING || (waits && word_at(g, layout->machine))) {
        /* One that helps the collector is said to wait, but keeps its thread. */
        view.place = GO_ON_THREAD;
    } else if (waits || status == G_RUNNABLE || status == G_PREEMPTED) {
        view.place = GO_PARKED;
        view.state = waits ? state_of_reason(go, g[layout->reason]) : STATE_RUNNABLE;
        view.sp = word_at(g, layout->saved_sp);
        view.pc = word_at(g, layout->saved_pc);
    }
    return view;
}

bool go_look(struct go_process *go, const uint64_t *addresses, size_t count, struct go_view *views)
{
    const size_t size = go->layout->size;
    const uint8_t *bytes = go_read_many(go, addresses, count, size);

    for (size_t i = 0; bytes && i < count; i++)
        views[i] = decode(go, bytes + i * size);
    return bytes;
}

uint64_t go_current(struct go_process *go, struct thread *thread)
{
    const struct go_layout *layout = go->layout;

    if (!thread->local_tid) /* as the runtime knows it, in a pid namespace */
        thread->local_tid = (pid_t)proc_status_field(go->process->pid, thread->tid, "NSpid");

    const uint64_t tid = (uint64_t)(thread->local_tid > 0 ? thread->local_tid : thread->tid);
    uint64_t machine = map_get(&go->machines, tid);

    if (!machine || read_word(go, machine + layout->tid) != tid) {
        map_free(&go->machines);
        machine = read_word(go, go->bias + layout->machines);
        for (size_t i = 0; machine && i < MOST_MACHINES; i++) {
            map_put(&go->machines, read_word(go, machine + layout->tid), machine);
            machine = read_word(go, machine + layout->next_machine);
        }
        machine = map_get(&go->machines, tid);
    }
    return machine ? read_word(go, machine + layout->current) : 0;
}

static bool is_same_place(struct go_view seen, const struct go_view *view)
{
    seen.switches = view->switches;
    return memcmp(&seen, view, sizeof seen) == 0;
}

/* NULL unless the goroutine is where `view` has it both before and after its stack is copied. */
static const struct unwound *read_stack(struct go_process *go, struct capture *capture,
                                        uint64_t address, const struct go_view *view, bool *has_run)
{
    const size_t size = MIN(view->stack_high - view->sp, LARGEST_STACK_READ);
    const size_t g_size = go->layout->size;
    uint8_t *bytes = (uint8_t *)buffer_reserve(&go->bytes, size + 2 * g_size);
    const struct iovec here = {bytes, size + 2 * g_size};
    /* The kernel copies them in order. */
    const struct iovec there[] = {{(void *)(uintptr_t)address, g_size},
                                  {(void *)(uintptr_t)view->sp, size},
                                  {(void *)(uintptr_t)address, g_size}};

    if (process_vm_readv(go_live_thread(go), &here, 1, there, COUNT(there), 0) !=
        (ssize_t)here.iov_len)
        return NULL;

    const struct go_view before = decode(go, bytes), after = decode(go, bytes + g_size + size);
    struct registers registers = {.known = PC_AND_SP};

    if (!is_same_place(before, view) || !is_same_place(after, view))
        return NULL;
    *has_run = after.switches != before.switches;
    registers.value[REGISTER_SP] = view->sp;
    /* It is a return address, unless the goroutine has yet to start. */
    registers.value[REGISTER_PC] = view->pc - (view->pc != view->start);
    return stacks_unwind(capture->stacks, go->process, &registers,
                         &(struct stack_copy){view->sp, bytes + g_size, size});
}

/* Where two stacks are joined, a call goes to another function than the one above it. The root,
 * runtime.goexit, made no call. */
bool go_hangs_together(const struct go_process *go, const struct unwound *unwound)
{
    const struct unwind_source *source = address_space_rules(go->process->space);
    const struct stack_frame *frames = unwound->frames;

    for (size_t i = 1; i + 1 < unwound->count; i++)
        if (source->ask->calls(source, frames[i].position + 1, frames[i - 1].position) ==
            VERDICT_NO)
            return false;
    return unwound->end == UNWIND_COMPLETE;
}

const struct unwound *go_unwind(struct go_process *go, struct capture *capture, uint64_t address,
                                const struct go_view *view)
{
    if (view->sp < view->stack_low || view->sp >= view->stack_high)
        return NULL;
    for (int i = 0; i < MOST_STACK_READS; i++) {
        bool has_run = false;
        const struct unwound *unwound = read_stack(go, capture, address, view, &has_run);

        /* Some goroutines switch faster than any read. */
        if (unwound && (!has_run || go_hangs_together(go, unwound)))
            return unwound;
    }
    return NULL;
}
