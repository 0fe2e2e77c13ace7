/* What each message from an agent means. The fixed part is copied out and checked first, since the
 * program can change the ring at any time. */
#include "capture/sources/channel.h"

#include "capture/accounts/cpu.h"
#include "capture/accounts/gpu.h"
#include "capture/accounts/heap.h"
#include "capture/accounts/resident.h"
#include "capture/blame/blame.h"
#include "capture/blame/releases.h"
#include "capture/leaks/scans.h"
#include "capture/sources/engines.h"
#include "capture/sources/perf/perf.h"
#include "capture/stacks/message_stacks.h"
#include "capture/tasks/command_lines.h"
#include "capture/tasks/crashes.h"
#include "capture/tasks/discovery.h"
#include "capture/tasks/markers.h"

#include <unistd.h>

#define LONGEST_TIME (INT64_C(1) << 56)
#define LARGEST_SIZE (UINT64_C(1) << 47)

union any_message {
    struct message head;
    struct hello_message hello;
    struct module_message module;
    struct exit_message exit;
    struct thread_message thread;
    struct stack_message stack;
    struct exact_block_message exact_block;
    struct release_message release;
    struct level_message level;
    struct leaving_message leaving;
    struct phase_message phase;
    struct label_message label;
    struct confinement_message confinement;
    struct crash_message crash;
    struct perf_request_message perf_request;
    struct gpu_message gpu;
};

static const size_t fixed_sizes[] = {
    [MESSAGE_HELLO] = sizeof(struct hello_message),
    [MESSAGE_MODULE] = sizeof(struct module_message),
    [MESSAGE_EXIT] = sizeof(struct exit_message),
    [MESSAGE_THREAD_BEGIN] = sizeof(struct thread_message),
    [MESSAGE_THREAD_END] = sizeof(struct thread_message),
    [MESSAGE_CPU] = sizeof(struct stack_message),
    [MESSAGE_ALLOCATE] = sizeof(struct stack_message),
    [MESSAGE_ARENA] = sizeof(struct stack_message),
    [MESSAGE_EXACT_BLOCK] = sizeof(struct exact_block_message),
    [MESSAGE_FREE] = sizeof(struct release_message),
    [MESSAGE_UNDO_FREE] = sizeof(struct release_message),
    [MESSAGE_HEAP_LEVEL] = sizeof(struct level_message),
    [MESSAGE_LEAVING] = sizeof(struct leaving_message),
    [MESSAGE_MAP] = sizeof(struct stack_message),
    [MESSAGE_UNMAP] = sizeof(struct release_message),
    [MESSAGE_PHASE] = sizeof(struct phase_message),
    [MESSAGE_LABEL] = sizeof(struct label_message),
    [MESSAGE_RUNTIME] = sizeof(struct message),
    [MESSAGE_STOP] = sizeof(struct message),
    [MESSAGE_STOP_AT_EXIT] = sizeof(struct message),
    [MESSAGE_CONFINEMENT] = sizeof(struct confinement_message),
    [MESSAGE_CRASH] = sizeof(struct crash_message),
    [MESSAGE_PERF_REQUEST] = sizeof(struct perf_request_message),
    [MESSAGE_WAKE] = sizeof(struct stack_message),
    [MESSAGE_ARGUMENTS] = sizeof(struct message),
    [MESSAGE_GPU_CALL] = sizeof(struct stack_message),
    [MESSAGE_GPU] = sizeof(struct gpu_message),
};

static bool is_time(int64_t value)
{
    return value >= 0 && value < LONGEST_TIME;
}

/* `room` counts the NUL. */
static char *copy_text(char *to, size_t room, const void *from, size_t size)
{
    *(char *)mempcpy(to, from, MIN(size, room - 1)) = '\0';
    return to;
}

/* An exec keeps the pid too, but not after an exit, and never sets the CPU clock back. */
static bool is_pid_reused(const struct capture *capture, const struct process *known,
                          const struct hello_message *hello)
{
    const int64_t noise = 4 * MAX(capture->cpu_period, capture->kernel_tick);

    return known->has_ended ||
           (known->image &&
            (hello->forked_from || hello->cpu_time + noise < known->cpu.accounted / 2));
}

/* Without /proc the sender cannot name its namespace, and a pid taken wrongly for the recorder's
 * would draw strangers into the tree. */
static bool has_recorders_pids(const struct tree *tree, const struct hello_message *hello)
{
    static uint64_t own_namespace;

    own_namespace = own_namespace ? own_namespace : proc_pid_namespace(getpid());
    if (hello->pid_namespace || !own_namespace)
        return hello->pid_namespace == own_namespace;

    const struct process *forked_from = map_get_pointer(&tree->by_image, hello->forked_from);
    const struct process *known = tree_process(tree, (pid_t)hello->pid);

    known = known ? known : tree_process(tree, (pid_t)hello->parent_pid);
    return hello->parent_pid && known && !known->is_foreign &&
           !(forked_from && forked_from->is_foreign);
}

static struct process *find_sender(struct capture *capture, const struct hello_message *hello,
                                   int64_t time)
{
    const struct tree *tree = capture->tree;

    if (!has_recorders_pids(tree, hello)) {
        struct process *process =
            discover_foreign_process(capture, hello->pid_namespace, (pid_t)hello->pid);

        if (process)
            process->is_foreign = true;
        return process;
    }

    struct process *known = tree_process(tree, (pid_t)hello->pid);

    if (known && is_pid_reused(capture, known, hello))
        process_end(capture, known, time);

    /* Only now, since the message may name the process that has just been ended. */
    const struct process *forked_from = map_get_pointer(&tree->by_image, hello->forked_from);

    return process_begin(capture, (pid_t)hello->pid,
                         forked_from ? forked_from : tree_process(tree, (pid_t)hello->parent_pid),
                         forked_from, time - hello->cpu_time);
}

static void explain_unseen_heap(struct capture *capture, const struct process *process,
                                uint32_t sight)
{
    if (sight != ALLOCATOR_SEEN && sight != ALLOCATOR_GO) /* That runtime explains its own. */
        capture_warn_as(
            capture, WARNING_NO_HEAP, "own allocator",
            "%s has an allocator that comes before Vigil's agent, so its heap is not "
            "profiled. Make the allocator a shared library, and put libvigil.so before it: "
            "in LD_PRELOAD, or in the executable's own link order.",
            process->name);
}

static bool on_hello(struct capture *capture, const struct hello_message *hello, int64_t time)
{
    char name[TASK_NAME_SIZE];

    if ((pid_t)hello->pid <= 0 || (pid_t)hello->pid == getpid() || !hello->head.image ||
        !is_time(hello->cpu_time))
        return false;
    if (map_get(&capture->tree->by_image, hello->head.image))
        return false;

    const struct process *known = tree_process(capture->tree, (pid_t)hello->pid);
    const uint64_t known_start = known ? known->stack_start : 0;
    struct process *process = find_sender(capture, hello, time);

    if (!process)
        return true;
    if (!process->threads.count)
        thread_begin(capture, process, process->pid, time - hello->cpu_time);
    copy_text(name, sizeof name, hello->name, sizeof hello->name);

    const int64_t earliest = process->record.began;
    const int64_t loading = hello->cpu_time - process->cpu.base - process->cpu.accounted;

    if (!process->image && !process->has_perf && time < process->stack_start_read_at &&
        known_start && known_start != hello->stack_start && !process->is_foreign)
        process_rename(capture, process, name); /* /proc showed a later image. */
    else if (process->image || (!process->has_perf && process->stack_start != hello->stack_start))
        process_exec(capture, process, name, time);
    /* The loader's CPU time counts for the new program, so its life must hold it. */
    process->record.began = MAX(process->record.began - MAX(loading, 0), earliest);
    process->record.is_fork = hello->forked_from != 0;
    if (!process->has_perf && !hello->forked_from)
        process->space_is_known = true; /* Its modules follow. */
    process_bind_image(capture, process, hello->head.image);
    process->memory = channel_peeked_memory(capture->channel);
    process->stack_start = hello->stack_start;
    process->agent_start = hello->agent_start;
    process->agent_end = hello->agent_end;
    process->has_timers = hello->has_timers;
    process->tracing.harmless_filters = hello->traceable_filters;
    process->record.heap_visible = hello->allocator != ALLOCATOR_AHEAD_OF_AGENT;
    process_redefine(capture, process);
    if (process->has_timers) {
        accounts_settle_start(capture, process, hello->cpu_time, time);
        engines_leave_to_timers(capture, process);
    }
    if (capture_wants(capture, PROFILE_HEAP))
        explain_unseen_heap(capture, process, hello->allocator);
    return true;
}

static void on_confinement(struct capture *capture, struct process *process,
                           const struct confinement_message *message)
{
    process->has_timers = message->has_timers;
    process->has_agent_left = message->confinement != CONFINED_PARTLY;
    process->tracing.harmless_filters = message->traceable_filters;
    if (message->confinement != CONFINED_PARTLY &&
        capture_wants(capture, PROFILE_HEAP | PROFILE_GPU))
        capture_warn_as(capture, WARNING_NO_HEAP, "confined",
                        "%s entered a sandbox %s. Its heap, phases and GPU work are not recorded "
                        "from then on, nor are its children's; what it held then is shown as live.",
                        process->name,
                        message->confinement == CONFINED_TO_SILENCE
                            ? "whose seccomp filter forbids the calls of Vigil's agent"
                            : "from which Vigil's agent cannot reach the recorder");
}

static bool on_module(struct capture *capture, struct process *process,
                      const struct module_message *message, const void *tail)
{
    char path[MESSAGE_MAX_PATH + 1];
    struct code_mapping mapping = {process->pid,
                                   message->start,
                                   message->end,
                                   message->offset,
                                   copy_text(path, sizeof path, tail, message->head.tail),
                                   .build_id_size = message->build_id_size};

    if (mapping.start >= mapping.end || mapping.build_id_size > sizeof message->build_id)
        return false;
    memcpy(mapping.build_id, message->build_id, mapping.build_id_size);
    gpu_note_module(capture, process, path);
    if (!process->has_perf || !perf_sees_every_cpu(capture->perf))
        address_space_map(process->space, &mapping);
    return true;
}

static bool is_block(uint64_t address, uint64_t size)
{
    return size < LARGEST_SIZE && address < UINT64_MAX - LARGEST_SIZE;
}

static void on_timer_sample(struct capture *capture, struct thread *thread,
                            const struct stack_message *message, const void *tail, int64_t time)
{
    const int64_t weight = thinning_weigh(capture, thread, message->cpu.weight, time);

    if (weight < 0)
        return;
    accounts_add_sample(capture, thread,
                        &(struct cpu_sample){time, message_stack(capture, thread, message, tail),
                                             weight, ENGINE_TIMER});
    thinning_note_done(capture);
}

static bool on_stack(struct capture *capture, struct thread *thread,
                     const struct stack_message *message, const void *tail, int64_t time)
{
    const bool is_sound =
        message->head.type == MESSAGE_CPU
            ? message->cpu.weight >= 0 && message->cpu.weight <= time - capture->origin + SECOND
            : is_block(message->block.address, message->block.size) &&
                  message->block.rate < LARGEST_SIZE && message->block.room < LARGEST_SIZE;

    if (!is_sound)
        return false;
    if (message->head.type == MESSAGE_CPU) {
        on_timer_sample(capture, thread, message, tail, time);
        return true;
    }

    const int64_t stack = message_stack(capture, thread, message, tail);

    if (message->head.type != MESSAGE_MAP)
        heap_allocate(capture, thread,
                      &(struct heap_sample){message->block.address, message->block.size,
                                            message->block.rate, stack, time, message->block.room,
                                            message->head.type == MESSAGE_ARENA});
    else
        resident_map(thread->process, message->block.address, message->block.size,
                     message->block.moved_from, message->block.moved_size, stack);
    return true;
}

static bool on_exact_block(struct capture *capture, struct thread *thread,
                           const struct exact_block_message *message, const void *tail,
                           int64_t time)
{
    if (!is_block(message->address, message->size))
        return false;
    heap_allocate(capture, thread,
                  &(struct heap_sample){message->address, message->size, 1,
                                        exact_block_stack(capture, thread, message, tail), time});
    return true;
}

static bool on_free(struct capture *capture, struct process *process,
                    const struct release_message *message, int64_t time)
{
    if ((message->size | message->room | message->rate) >= LARGEST_SIZE)
        return false;
    heap_free(capture, process,
              &(struct heap_sample){message->address, message->size, message->rate, 0, time,
                                    message->room});
    return true;
}

static void note_thread_end(struct thread *thread, int64_t cpu_time, int64_t time)
{
    thread->schedule.run = MAX(thread->schedule.run, cpu_time);
    thread->left_at = time;
    thread->next_visit = 0;
}

static bool on_exit_message(struct capture *capture, struct thread *thread,
                            const struct exit_message *message, int64_t time)
{
    if (!is_time(message->cpu_time) || !is_time(message->thread_cpu_time))
        return false;
    note_thread_end(thread, message->thread_cpu_time, time);
    accounts_report(thread->process, message->cpu_time);
    process_leave(capture, thread->process, time);
    return true;
}

/* It could not say so itself, and its parent may be gone before the next visit. */
static void on_killed_child(struct capture *capture, const struct process *parent,
                            const struct crash_message *message, int64_t time)
{
    struct process *child = tree_process(capture->tree, (pid_t)message->pid);

    crashes_note(capture, parent, (pid_t)message->pid, (int)message->signal);
    if (child && child != parent && child->parent_pid == parent->pid && !parent->is_foreign)
        process_end(capture, child, time);
}

static bool on_thread(struct capture *capture, struct thread *thread,
                      const struct thread_message *message, int64_t time)
{
    char name[TASK_NAME_SIZE];

    if (!is_time(message->cpu_time))
        return false;
    thread_rename(capture, thread,
                  copy_text(name, sizeof name, message->name, sizeof message->name));
    if (message->head.type == MESSAGE_THREAD_END) {
        note_thread_end(thread, message->cpu_time, time);
        blame_note_return(capture, thread, time);
    }
    return true;
}

static bool on_label(struct capture *capture, struct thread *thread,
                     const struct label_message *message, const char *tail)
{
    char key[MESSAGE_MAX_NAME + 1], value[MESSAGE_MAX_NAME + 1];

    if (message->key_size > message->head.tail)
        return false;
    markers_label(capture, thread, copy_text(key, sizeof key, tail, message->key_size),
                  copy_text(value, sizeof value, tail + message->key_size,
                            message->head.tail - message->key_size));
    return true;
}

static struct thread *find_thread(struct capture *capture, struct process *process, pid_t tid,
                                  int64_t time)
{
    if (!process->is_foreign) {
        const struct thread *known = tree_thread(capture->tree, tid);

        return tid <= 0 ||
                       (known && known->process != process && !known->left_at && !known->gone_at)
                   ? NULL
                   : thread_begin(capture, process, tid, time);
    }

    struct thread *thread = discover_foreign_thread(capture, process, tid);

    /* It ended before its id could be translated. */
    return thread || !process->threads.count ? thread : process->threads.items[0];
}

static bool handle_for_thread(struct capture *capture, struct process *process,
                              const union any_message *message, const void *tail, int64_t time)
{
    struct thread *thread = find_thread(capture, process, (pid_t)message->head.tid, time);

    if (!thread)
        return true;
    switch (message->head.type) {
    case MESSAGE_EXIT:
        return on_exit_message(capture, thread, &message->exit, time);
    case MESSAGE_THREAD_BEGIN:
    case MESSAGE_THREAD_END:
        return (process->is_foreign && thread->local_tid != (pid_t)message->head.tid) ||
               on_thread(capture, thread, &message->thread, time);
    case MESSAGE_PERF_REQUEST:
        engines_provide_perf(capture, thread, &message->perf_request, time);
        return true;
    case MESSAGE_RUNTIME:
        runtimes_hear(capture, thread, tail, message->head.tail);
        return true;
    case MESSAGE_LEAVING:
        scans_on_leaving(capture, thread, &message->leaving);
        return true;
    case MESSAGE_LABEL:
        return on_label(capture, thread, &message->label, tail);
    case MESSAGE_EXACT_BLOCK:
        return on_exact_block(capture, thread, &message->exact_block, tail, time);
    case MESSAGE_WAKE:
        return releases_add(capture, thread, &message->stack, tail, time);
    case MESSAGE_GPU_CALL:
        return gpu_on_call(capture, thread, &message->stack, tail, time);
    default:
        return on_stack(capture, thread, &message->stack, tail, time);
    }
}

bool agent_message_handle(struct capture *capture, const struct message *shared, size_t size,
                          int64_t time)
{
    const uint32_t type = *(const volatile uint32_t *)&shared->type;
    const size_t fixed = type < COUNT(fixed_sizes) ? fixed_sizes[type] : 0;
    const void *tail = (const char *)shared + fixed;
    union any_message message;
    char name[MESSAGE_MAX_NAME + 1];

    if (!fixed || fixed > size)
        return false;
    memcpy(&message, shared, fixed);
    if (message.head.type != type || message.head.tail > size - fixed)
        return false;
    if (type == MESSAGE_HELLO)
        return on_hello(capture, &message.hello, time);

    struct process *process = map_get_pointer(&capture->tree->by_image, message.head.image);

    if (type == MESSAGE_PHASE)
        markers_phase(capture, process, copy_text(name, sizeof name, tail, message.head.tail),
                      channel_allocation_totals(capture->channel, &message.phase.totals), time);
    if (type == MESSAGE_PERF_REQUEST) {
        if (process)
            handle_for_thread(capture, process, &message, tail, time);
        channel_answer(capture->channel, message.perf_request.ticket);
        return true;
    }
    if (!process || type == MESSAGE_PHASE)
        return true;
    process->memory = channel_peeked_memory(capture->channel);
    switch (type) {
    case MESSAGE_ARGUMENTS:
        command_line_set(capture, process, tail, message.head.tail);
        return true;
    case MESSAGE_MODULE:
        return on_module(capture, process, &message.module, tail);
    case MESSAGE_FREE:
        return on_free(capture, process, &message.release, time);
    case MESSAGE_HEAP_LEVEL:
        return heap_take_level(capture, process, &message.level.level, message.level.uncounted,
                               time);
    case MESSAGE_UNDO_FREE:
        heap_undo_free(capture, process, message.release.address, time);
        return true;
    case MESSAGE_UNMAP:
        resident_unmap(process, message.release.address, message.release.size);
        return true;
    case MESSAGE_GPU:
        return gpu_on_news(capture, process, &message.gpu, tail, time);
    case MESSAGE_CONFINEMENT:
        on_confinement(capture, process, &message.confinement);
        return true;
    case MESSAGE_CRASH:
        on_killed_child(capture, process, &message.crash, time);
        return true;
    case MESSAGE_STOP:
        capture->stop_requested |= capture->mode == STARTED_BY_LIBRARY;
        return true;
    case MESSAGE_STOP_AT_EXIT:
        capture->owner_is_exiting |= capture->mode == STARTED_BY_LIBRARY;
        return true;
    default:
        return handle_for_thread(capture, process, &message, tail, time);
    }
}
