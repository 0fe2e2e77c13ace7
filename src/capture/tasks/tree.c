#include "capture/tasks/tree.h"

#include <stdio.h>
#include <unistd.h>

/* Past this, a process's new threads share one record, so that memory stays bounded. */
enum { MAX_THREAD_RECORDS = 50000 };

/* Moves the last item into the place of the one at `position`. */
#define REMOVE_INDEXED(array, position, field)                 \
    ((array).items[position] = (array).items[--(array).count], \
     (array).items[position]->field = (position))

/* `thread` is NULL for an event of the process. */
static void tell(struct capture *capture, enum tree_event event, struct process *process,
                 struct thread *thread, int64_t time)
{
    for (const struct listener *each = listeners; each < listeners + listener_count; each++)
        if (each->event == event && thread)
            each->of_thread(capture, thread, time);
        else if (each->event == event)
            each->of_process(capture, process, time);
}

static int64_t define_thread(struct capture *capture, int64_t id, const struct process *process,
                             pid_t tid, const char *name)
{
    return writer_define(
        capture->writer,
        &(struct record){RECORD_THREAD, .thread = {id, process->record.id, tid, .name = name}});
}

static void give_thread_a_record(struct capture *capture, struct thread *thread)
{
    struct process *process = thread->process;

    if (process->thread_ids.count >= MAX_THREAD_RECORDS) {
        thread->id = process->whole_thread;
        capture_warn(capture, "thread records",
                     "%s started over %d threads; the later ones have no thread or tid label.",
                     process->name, MAX_THREAD_RECORDS);
        return;
    }
    thread->id = define_thread(capture, 0, process, thread->tid, thread->name);
    ARRAY_PUSH(process->thread_ids, thread->id);
}

void process_redefine(struct capture *capture, struct process *process)
{
    process->record.name = process->name;

    struct record record = {RECORD_PROCESS, .process = process->record};

    record.process.command = process->line.command;
    record.process.title = process->line.title;
    process->record.id = writer_define(capture->writer, &record);
}

static void forget_command_line(struct process *process)
{
    free(process->line.command);
    free(process->line.title);
    free(process->line.pending);
    process->line = (struct command_line){0};
}

static void begin_image(struct capture *capture, struct process *process, int64_t parent,
                        int64_t time)
{
    process->record = (struct process_record){
        .pid = process->pid, .parent = parent, .began = MAX(time - capture->origin, 0)};
    process->has_records = process->has_ended = false;
    process_redefine(capture, process);
    process->whole_thread = define_thread(capture, 0, process, 0, "");
    ARRAY_PUSH(process->thread_ids, process->whole_thread);
}

void process_share_sight(struct capture *capture, struct process *process,
                         const struct process *parent)
{
    process->record.heap_visible = parent->record.heap_visible;
    process->record.is_fork = true;
    process_redefine(capture, process);
}

static void inherit_image(struct process *process, const struct process *parent)
{
    forget_command_line(process);
    process->line.command = parent->line.command ? xstrdup(parent->line.command) : NULL;
    if (process->space)
        address_space_free(process->space);
    process->space = address_space_copy(parent->space, process->pid);
    process->space_is_known = parent->space_is_known;
    process->stack_start = parent->stack_start;
}

struct process *process_begin(struct capture *capture, pid_t pid, const struct process *parent,
                              bool is_fork, int64_t time)
{
    struct tree *tree = capture->tree;
    struct process *process = tree_process(tree, pid);

    if (process) {
        /* A scan of /proc can find a child before the news of its fork is read. It may be gone
         * when its own maps are first needed, or have been dying when they were read. */
        if (parent && is_fork &&
            (!process->space_is_known || !(process->has_perf || process->image)))
            inherit_image(process, parent);
        return process;
    }
    process = NEW(struct process);
    process->pid = pid;
    process->parent_pid = parent ? parent->pid : 0;
    process->tracing.harmless_filters = parent ? parent->tracing.harmless_filters : 0;
    process->index = tree->processes.count;
    ARRAY_PUSH(tree->processes, process);
    map_put_pointer(&tree->by_pid, (uint64_t)pid, process);
    if (parent && is_fork) {
        memcpy(process->name, parent->name, sizeof process->name);
        inherit_image(process, parent);
    } else {
        process->space = address_space_new(capture->modules);
    }
    begin_image(capture, process, parent ? parent->record.id : 0, time);
    if (parent && is_fork)
        process_share_sight(capture, process, parent);
    return process;
}

struct thread *thread_begin(struct capture *capture, struct process *process, pid_t tid,
                            int64_t time)
{
    struct tree *tree = capture->tree;
    struct thread *thread = tree_thread(tree, tid);

    if (thread && thread->process == process)
        return thread;
    if (thread)
        thread_end(capture, thread, time);
    thread = NEW(struct thread);
    *thread = (struct thread){.process = process,
                              .index = tree->threads.count,
                              .index_in_process = process->threads.count,
                              .tid = tid,
                              .idle_since = time};
    memcpy(thread->name, process->name, sizeof thread->name);
    ARRAY_PUSH(tree->threads, thread);
    ARRAY_PUSH(process->threads, thread);
    map_put_pointer(&tree->by_tid, (uint64_t)tid, thread);
    process->cpu.threads_begun++;
    give_thread_a_record(capture, thread);
    tell(capture, THREAD_BEGAN, process, thread, time);
    return thread;
}

void thread_rename(struct capture *capture, struct thread *thread, const char *name)
{
    if (!*name || strncmp(thread->name, name, sizeof thread->name - 1) == 0)
        return;
    snprintf(thread->name, sizeof thread->name, "%s", name);
    if (thread->id != thread->process->whole_thread)
        define_thread(capture, thread->id, thread->process, thread->tid, thread->name);
}

void process_rename(struct capture *capture, struct process *process, const char *name)
{
    struct thread *first = tree_thread(capture->tree, process->pid);

    snprintf(process->name, sizeof process->name, "%s", name);
    process_redefine(capture, process);
    if (first)
        thread_rename(capture, first, name);
}

void process_bind_image(struct capture *capture, struct process *process, uint32_t image)
{
    if (process->image) {
        map_remove(&capture->tree->by_image, process->image);
        tell(capture, AGENT_ENDS, process, NULL, 0);
    }
    process->image = image;
    process->has_agent_left = false;
    if (image)
        map_put_pointer(&capture->tree->by_image, image, process);
}

void process_note_engine(struct capture *capture, struct process *process, enum engine_kind engine)
{
    if (process->record.engines & 1 << engine)
        return;
    process->record.engines |= 1 << engine;
    process_redefine(capture, process);
}

void process_leave(struct capture *capture, struct process *process, int64_t time)
{
    if (process->has_ended)
        return;
    tell(capture, IMAGE_LEAVES, process, NULL, time);
    process->has_ended = true;
    capture_add(capture,
                (struct record){RECORD_PROCESS_END, time, .process_end = {process->record.id}});
}

static void end_image(struct capture *capture, struct process *process, int64_t time)
{
    process_leave(capture, process, time);
    tell(capture, IMAGE_ENDS, process, NULL, time);
    ARRAY_EACH (id, process->thread_ids)
        writer_forget(capture->writer, RECORD_THREAD, *id);
    process->thread_ids.count = 0;
    writer_forget(capture->writer, RECORD_PROCESS, process->record.id);
}

void process_exec(struct capture *capture, struct process *process, const char *name, int64_t time)
{
    struct thread *survivor = thread_begin(capture, process, process->pid, time);

    for (size_t i = process->threads.count; i-- > 0;)
        if (process->threads.items[i] != survivor)
            thread_end(capture, process->threads.items[i], time);
    tell(capture, THREAD_EXECUTES, process, survivor, time);
    thread_files_close(survivor);
    survivor->drawn_hit.among = 0;
    survivor->is_left_to_perf = survivor->is_left_to_ptrace = false;
    survivor->labels = survivor->left_at = survivor->gone_at = survivor->local_tid = 0;
    tell(capture, CODE_ENDS, process, NULL, time);
    /* The moment between a fork and its exec is not worth an image of its own. */
    if (process->has_records || process->gpu) {
        end_image(capture, process, time);
        begin_image(capture, process, process->record.id, time);
        give_thread_a_record(capture, survivor);
    }
    process_bind_image(capture, process, 0);
    address_space_free(process->space);
    process->space = address_space_new(capture->modules);
    process->space_is_known = process->has_timers = process->tracing.has_queue = false;
    process->agent_start = process->agent_end = process->stack_start = 0;
    process->next_maps_read = process->record.heap_visible = process->record.runtimes = 0;
    process->record.is_fork = false;
    forget_command_line(process);
    process_rename(capture, process, name);
}

bool process_has_moved_on(const struct process *process, pid_t tid)
{
    struct task_stat stat;

    return process->stack_start && proc_stat(process->pid, tid, &stat) &&
           ((stat.is_executing && !stat.is_ending) ||
            (stat.stack_start && stat.stack_start != process->stack_start));
}

void thread_end(struct capture *capture, struct thread *thread, int64_t time)
{
    struct tree *tree = capture->tree;

    tell(capture, THREAD_ENDS, thread->process, thread, time);
    thread_files_close(thread);
    map_remove(&tree->by_tid, (uint64_t)thread->tid);
    REMOVE_INDEXED(tree->threads, thread->index, index);
    REMOVE_INDEXED(thread->process->threads, thread->index_in_process, index_in_process);
    free(thread->shadow);
    free(thread);
}

void process_end(struct capture *capture, struct process *process, int64_t time)
{
    struct tree *tree = capture->tree;

    tell(capture, PROCESS_ENDS, process, NULL, time);
    while (process->threads.count)
        thread_end(capture, process->threads.items[process->threads.count - 1], time);
    tell(capture, CODE_ENDS, process, NULL, time);
    end_image(capture, process, time);
    process_bind_image(capture, process, 0);
    map_remove(&tree->by_pid, (uint64_t)process->pid);
    REMOVE_INDEXED(tree->processes, process->index, index);
    address_space_free(process->space);
    ARRAY_FREE(process->threads);
    ARRAY_FREE(process->thread_ids);
    forget_command_line(process);
    free(process);
}

void tree_close(struct capture *capture, int64_t time)
{
    struct tree *tree = capture->tree;

    while (tree->processes.count)
        process_end(capture, tree->processes.items[tree->processes.count - 1], time);
    ARRAY_FREE(tree->processes);
    ARRAY_FREE(tree->threads);
    map_free(&tree->by_pid);
    map_free(&tree->by_tid);
    map_free(&tree->by_image);
}
