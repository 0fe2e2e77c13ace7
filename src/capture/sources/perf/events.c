/* What each of perf's events means for the tree and the accounts. */
#include "capture/sources/perf/state.h"

#include "arch/machine.h"
#include "capture/accounts/cpu.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"

#include <sys/sysmacros.h>

/* Reading the kernel's names is not worth it for a run that has only so few samples there. */
enum { UNNAMED_KERNEL_SAMPLES = 8 };

struct task_event {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct comm_event {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct mmap_event {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct sample_event {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time, id, chain_count;
    /* The call chain; the ABI; the registers; the stack's room, its bytes, and how many are filled.
     */
    uint64_t words[];
};

/* The events that announce a task may have been lost. */
static struct thread *find_thread(struct capture *capture, uint32_t pid, uint32_t tid, int64_t time)
{
    struct process *process = tree_process(capture->tree, (pid_t)pid);

    if ((pid_t)pid <= 0 || (pid_t)tid <= 0)
        return NULL;
    if (!process && !(process = discover_process(capture, (pid_t)pid, NULL)))
        return NULL;
    process->has_perf |= !process->has_timers && perf_follows_trees(capture->perf);
    return thread_begin(capture, process, (pid_t)tid, time);
}

/* How many words of the call chain come before the mark of user space. */
static size_t kernel_part(const struct sample_event *event)
{
    size_t count = 0;

    while (count < event->chain_count && event->words[count] != PERF_CONTEXT_USER)
        count++;
    return count;
}

void perf_read_kernel_names(struct perf *perf)
{
    if (perf_sees_kernel(perf))
        kernel_names_begin(&perf->kernel_names);
    kernel_names_wait(&perf->kernel_names);
}

static int64_t add_kernel_frames(struct capture *capture, const struct sample_event *event,
                                 int64_t stack)
{
    struct perf *perf = capture->perf;

    if (kernel_part(event) > 1 && perf->kernel_samples++ >= UNNAMED_KERNEL_SAMPLES)
        kernel_names_begin(&perf->kernel_names);
    /* The first word is a mark, and the second is no return address. */
    for (size_t i = kernel_part(event); i-- > 1;) {
        const char *name = kernel_name_at(&perf->kernel_names, event->words[i] - (i > 1));

        if (name)
            stack = stacks_add_name(capture->stacks, stack, name);
    }
    return stack;
}

static int64_t sample_stack(struct capture *capture, struct process *process,
                            const struct sample_event *event, bool in_kernel)
{
    const size_t head = MIN(kernel_part(event) + 2, event->chain_count); /* with the mark and PC */
    const uint64_t *abi = event->words + event->chain_count;
    struct registers registers;

    if (*abi == PERF_SAMPLE_REGS_ABI_NONE)
        return stacks_add_name(capture->stacks, 0, FRAME_KERNEL);

    const uint64_t *room = machine_registers_from_perf(abi + 1, &registers);
    const size_t filled = *room && *abi == PERF_SAMPLE_REGS_ABI_64 ? room[1 + *room / 8] : 0;
    const struct stack_copy copy = {
        registers.value[REGISTER_SP], (const uint8_t *)(room + 1), filled,
        event->words + head,          event->chain_count - head,   .may_extend = true};
    const struct unwound *unwound = stacks_unwind(capture->stacks, process, &registers, &copy);

    /* Within an exec or an exit, the registers belong to an image that is no longer there. */
    if (in_kernel && (unwound->count == 0 || (filled == 0 && unwound->end != UNWIND_COMPLETE)))
        return stacks_add_name(capture->stacks, 0, FRAME_KERNEL);
    return stacks_add(capture->stacks, process, unwound, 0);
}

int64_t perf_sample_stack(struct capture *capture, struct process *process,
                          const struct perf_event_header *sample)
{
    return sample_stack(capture, process, (const void *)sample,
                        (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL);
}

/* A thread that is in two branches is sampled by one. */
static bool is_chosen(const struct perf *perf, struct thread *thread, const struct branch *branch)
{
    if (!branch_with_id(perf, thread->perf_branch))
        thread->perf_branch = branch->first_id;
    return thread->perf_branch == branch->first_id && !thread->is_left_to_ptrace &&
           (!thread->process->has_timers || thread->is_left_to_perf);
}

static void on_sample(struct capture *capture, const struct sample_event *event,
                      const struct branch *branch, int64_t time)
{
    struct thread *thread = find_thread(capture, event->pid, event->tid, time);
    const bool in_kernel =
        (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;

    if (!thread || time < capture->origin || !is_chosen(capture->perf, thread, branch))
        return;

    const int64_t weight = thinning_weigh(capture, thread, capture->cpu_period, time);

    if (weight < 0)
        return;

    const int64_t stack = sample_stack(capture, thread->process, event, in_kernel);
    const int64_t whole = add_kernel_frames(capture, event, stack);

    stacks_extend_latest(capture->stacks, stack, whole);
    accounts_add_sample(capture, thread,
                        &(struct cpu_sample){time, whole, weight, ENGINE_PERF, in_kernel});
    thinning_note_done(capture);
}

static void on_fork(struct capture *capture, const struct task_event *event, int64_t time)
{
    const struct process *parent = tree_process(capture->tree, (pid_t)event->parent_pid);
    const struct thread *creator = tree_thread(capture->tree, (pid_t)event->parent_tid);

    if (event->pid == event->tid)
        process_begin(capture, (pid_t)event->pid, parent, true, time)->has_perf = true;

    struct thread *thread = find_thread(capture, event->pid, event->tid, time);

    if (thread && creator && event->pid != event->tid)
        thread_rename(capture, thread, creator->name);
}

static void on_exit_event(struct capture *capture, const struct task_event *event, int64_t time)
{
    struct thread *thread = tree_thread(capture->tree, (pid_t)event->tid);

    if (thread)
        discovery_end_thread(capture, thread, time);
}

/* A branch that begins at a child's exec has not reported the fork. */
static void begin_unannounced(struct capture *capture, pid_t pid, const struct branch *branch,
                              int64_t time)
{
    const struct thread *ancestor = tree_thread(capture->tree, branch->tid);
    struct task_stat stat;
    const struct process *parent =
        proc_stat(pid, pid, &stat) ? tree_process(capture->tree, stat.parent) : NULL;

    process_begin(capture, pid, parent || !ancestor ? parent : ancestor->process, false, time);
}

static void on_comm(struct capture *capture, const struct comm_event *event,
                    const struct branch *branch, int64_t time)
{
    const bool is_exec = event->header.misc & PERF_RECORD_MISC_COMM_EXEC;

    if (is_exec && (pid_t)event->pid > 0 && !tree_process(capture->tree, (pid_t)event->pid))
        begin_unannounced(capture, (pid_t)event->pid, branch, time);

    struct thread *thread = find_thread(capture, event->pid, event->tid, time);

    if (!thread)
        return;
    if (is_exec) {
        struct process *process = thread->process;

        process_exec(capture, process, event->name, time);
        process->space_is_known = process->has_perf = true;
    } else {
        thread_rename(capture, thread, event->name);
    }
}

static void on_mmap(struct capture *capture, const struct mmap_event *event)
{
    struct process *process = tree_process(capture->tree, (pid_t)event->pid);

    if (process)
        address_space_map(process->space,
                          &(struct code_mapping){.pid = process->pid,
                                                 .start = event->start,
                                                 .end = event->start + event->size,
                                                 .offset = event->offset,
                                                 .path = event->path,
                                                 .device = makedev(event->major, event->minor),
                                                 .inode = event->inode});
}

void perf_handle_event(struct capture *capture, const struct perf_event_header *event,
                       struct branch *branch, int64_t time)
{
    const void *body = event;

    switch (event->type) {
    case PERF_RECORD_SAMPLE:
        on_sample(capture, body, branch, time);
        break;
    case PERF_RECORD_FORK:
        branch->is_inherited = true;
        on_fork(capture, body, time);
        break;
    case PERF_RECORD_EXIT:
        on_exit_event(capture, body, time);
        break;
    case PERF_RECORD_COMM:
        on_comm(capture, body, branch, time);
        break;
    case PERF_RECORD_MMAP2:
        on_mmap(capture, body);
        break;
    default:
        break;
    }
}
