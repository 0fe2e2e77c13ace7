#include "report/export/waiting_json.h"

enum { MOST_ROWS = 20, MOST_COMMANDS = 500, MOST_STEPS = 2000 };

void json_add_place(struct json *json, const char *file, uint32_t line)
{
    json_known(json, "file", file);
    json_integer(json, "line", line);
}

static void add_waits(struct json *json, const struct thread_group *group)
{
    json_open_array(json, "waits");
    for (size_t i = 0; i < MIN(MOST_ROWS, group->waits.count); i++) {
        const struct top_wait *wait = &group->waits.items[i];

        json_open_object(json, NULL);
        json_integer(json, "total_ns", wait->time);
        json_string(json, "state", wait->state);
        json_known(json, "descriptor", wait->descriptor);
        json_strings(json, "calls", wait->chain, WAIT_CHAIN);
        if (wait->under)
            json_string(json, "under", wait->under);
        json_add_place(json, wait->file, wait->line);
        json_close(json);
    }
    json_close(json);
}

/* Those of the array have no key. */
static void add_thread_group(struct json *json, const char *key, const struct thread_group *group)
{
    char *members = xasprintf("%ss", member_word(group));
    const struct balance *balance = &group->balance;
    int64_t at_barrier = 0;

    json_open_object(json, key);
    json_string(json, "name", group->name);
    json_integer(json, members, (int64_t)group->count);
    free(members);
    json_integer(json, "total_ns", group->total);
    json_open_object(json, "states_ns");
    for (enum thread_state state = 0; state < STATE_LIMIT; state++) {
        json_integer(json, thread_state_name(state), group->states[state]);
        at_barrier += group->at_barrier[state];
    }
    json_close(json);
    if (at_barrier)
        json_integer(json, "barrier_ns", at_barrier);
    if (balance->count > 1) {
        json_open_object(json, "ran_ns");
        json_integer(json, "least", balance->least);
        json_integer(json, "mean", balance->sum / (int64_t)balance->count);
        json_integer(json, "most", balance->most);
        json_integer(json, "most_tid", balance->busiest->tid);
        json_close(json);
    }
    if (!key) {
        json_string(json, "group", group->title);
        add_waits(json, group);
    }
    json_close(json);
}

static void add_wall(struct json *json, const struct waits *waits)
{
    json_open_object(json, "wall");
    add_thread_group(json, "main_thread", &waits->main);
    json_string(json, "main_program", waits->main_program);
    add_waits(json, &waits->main);
    json_open_array(json, "other_threads");
    for (size_t i = 0; i < MIN(MOST_ROWS, waits->others.count); i++)
        add_thread_group(json, NULL, &waits->others.items[i]);
    json_close(json);
    add_thread_group(json, "idle_threads", &waits->idle);
    if (waits->idle_tasks.count) {
        char *key = xasprintf("idle_%ss", member_word(&waits->idle_tasks));

        add_thread_group(json, key, &waits->idle_tasks);
        free(key);
    }
    json_bool(json, "machine_was_busy", waits->cpus == CPUS_TAKEN_BY_OTHERS);
    json_close(json);
}

static void add_blame(struct json *json, const blame_rows *rows)
{
    json_open_array(json, "blame");
    for (size_t i = 0; i < MIN(MOST_ROWS, rows->count); i++) {
        const struct blame_row *row = &rows->items[i];

        json_open_object(json, NULL);
        json_integer(json, "total_ns", row->time);
        json_string(json, "cause", wait_cause_name(row->cause));
        json_known(json, "lock", row->lock);
        json_known(json, "waiter", row->waiter);
        json_known(json, "waiter_thread", row->waiter_thread);
        json_string(json, "function", row->function);
        json_integer(json, "function_ns", row->place_time);
        json_known(json, "caller", row->caller);
        json_add_place(json, row->file, row->line);
        json_known(json, "process", row->process);
        json_known(json, "command", row->command);
        json_close(json);
    }
    json_close(json);
}

static void add_deadlocks(struct json *json, const struct run *run)
{
    json_open_array(json, "deadlocks");
    ARRAY_EACH (member, run->deadlocks) {
        const struct run_thread *thread = &run->threads.items[member->thread];

        json_open_object(json, NULL);
        json_integer(json, "cycle", member->cycle);
        json_integer(json, "since_ns", member->since);
        json_string(json, "thread", thread->name);
        json_integer(json, "tid", thread->tid);
        json_string(json, "cause", wait_cause_name(member->cause));
        json_known(json, "lock", member->lock);
        json_integer(json, "holder_tid", run->threads.items[member->holder].tid);
        json_strings(json, "calls", member->chain, DEADLOCK_FRAMES);
        json_add_place(json, member->file, member->line);
        json_close(json);
    }
    json_close(json);
}

/* Of very many steps, the brief ones are left out. */
static void add_path(struct json *json, const struct findings *findings)
{
    const struct run *run = findings->run;
    const int64_t shortest =
        findings->path.steps.count > MOST_STEPS ? (run->duration - run->start) / MOST_STEPS : 0;

    json_open_array(json, "critical_path");
    ARRAY_EACH (step, findings->path.steps) {
        const struct run_process *process = &run->processes.items[step->thread->process];

        if (step->end - step->start < shortest)
            continue;
        json_open_object(json, NULL);
        json_string(json, "command", *process->command ? process->command : process->name);
        json_string(json, "brief", command_brief(&findings->commands, process_text(process)));
        json_integer(json, "pid", process->pid);
        json_string(json, "thread", step->thread->name);
        json_integer(json, "tid", step->thread->tid);
        json_integer(json, "start_ns", step->start);
        json_integer(json, "end_ns", step->end);
        json_close(json);
    }
    json_close(json);
}

static void add_commands(struct json *json, const struct commands *commands)
{
    json_open_array(json, "commands");
    for (size_t i = 0; i < MIN(MOST_COMMANDS, commands->costliest.count); i++) {
        const struct command_cost *command = commands->costliest.items[i];

        json_open_object(json, NULL);
        json_string(json, "command", command->text);
        json_string(json, "brief", command->brief);
        json_integer(json, "runs", command->count);
        json_integer(json, "cpu_ns", command->cpu);
        json_integer(json, "elapsed_ns", command->elapsed);
        json_close(json);
    }
    json_close(json);
}

void json_add_waiting(struct json *json, const struct findings *findings)
{
    if (findings->run->profiles[RUN_WALL]) {
        add_wall(json, &findings->waits);
        add_blame(json, &findings->blame);
        add_deadlocks(json, findings->run);
        add_path(json, findings);
    }
    add_commands(json, &findings->commands);
}
