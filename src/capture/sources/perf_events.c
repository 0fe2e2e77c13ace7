/* What each of perf's events means for the tree and the accounts. */
#include "capture/sources/perf.h"

#include "arch/machine.h"
#include "capture/accounts/cpu.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"

#include <sys/sysmacros.h>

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
    uint64_t time, chain_count;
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
    process->has_perf = true;
    return thread_begin(capture, process, (pid_t)tid, time);
}

static int64_t sample_stack(struct capture *capture, struct process *process,
                            const struct sample_event *event, bool in_kernel)
{
    enum { CHAIN_HEAD = 2 }; /* the mark of user space, and the PC */
    const uint64_t *abi = event->words + event->chain_count;
    struct registers registers;

    if (*abi == PERF_SAMPLE_REGS_ABI_NONE)
        return stacks_add_name(capture->stacks, 0, FRAME_KERNEL);

    const uint64_t *room = machine_registers_from_perf(abi + 1, &registers);
    const size_t filled = *room && *abi == PERF_SAMPLE_REGS_ABI_64 ? room[1 + *room / 8] : 0;
    const struct stack_copy copy = {registers.value[REGISTER_SP],
                                    (const uint8_t *)(room + 1),
                                    filled,
                                    event->words + CHAIN_HEAD,
                                    MAX(event->chain_count, CHAIN_HEAD) - CHAIN_HEAD,
                                    .may_extend = true};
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

static void on_sample(struct capture *capture, const struct sample_event *event, int64_t time)
{
    struct thread *thread = find_thread(capture, event->pid, event->tid, time);
    const bool in_kernel =
        (event->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;

    if (thread && !thread->process->has_timers)
        accounts_add_sample(
            capture, thread,
            &(struct cpu_sample){time, sample_stack(capture, thread->process, event, in_kernel),
                                 capture->cpu_period, ENGINE_PERF, in_kernel});
}

static void on_fork(struct capture *capture, const struct task_event *event, int64_t time)
{
    const struct process *parent = tree_process(capture->tree, (pid_t)event->parent_pid);
    const struct thread *creator = tree_thread(capture->tree, (pid_t)event->parent_tid);

    if (event->pid == event->tid)
        process_begin(capture, (pid_t)event->pid, parent, true, time);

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

static void on_comm(struct capture *capture, const struct comm_event *event, int64_t time)
{
    struct thread *thread = find_thread(capture, event->pid, event->tid, time);

    if (!thread)
        return;
    if (event->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        struct process *process = thread->process;

        process_exec(capture, process, event->name, time);
        process->space_is_known = true;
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

void perf_handle_event(struct capture *capture, const struct perf_event_header *event, int64_t time)
{
    const void *body = event;

    switch (event->type) {
    case PERF_RECORD_SAMPLE:
        on_sample(capture, body, time);
        break;
    case PERF_RECORD_FORK:
        on_fork(capture, body, time);
        break;
    case PERF_RECORD_EXIT:
        on_exit_event(capture, body, time);
        break;
    case PERF_RECORD_COMM:
        on_comm(capture, body, time);
        break;
    case PERF_RECORD_MMAP2:
        on_mmap(capture, body);
        break;
    default:
        break;
    }
}
