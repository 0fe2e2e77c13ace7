/* The recording's definitions, by id. */
#include "profile/load/loader.h"

#include "profile/code_kind.h"

static void store(struct loader *loader, const struct record *record, const void *body, size_t size)
{
    void *known = (void *)catalog_find(loader, record->type, record->id);

    if (known)
        memcpy(known, body, size);
    else if (record->id)
        id_map_put(&loader->definitions[record->type], (uint64_t)record->id,
                   (uintptr_t)arena_copy(&loader->arena, body, size));
}

struct run_process *catalog_process(struct loader *loader, int64_t id)
{
    struct run *run = loader->run;

    if (!map_get(&loader->processes, (uint64_t)id)) {
        ARRAY_PUSH(run->processes, (struct run_process){.name = "", .command = "", .title = ""});
        map_put(&loader->processes, (uint64_t)id, run->processes.count);
    }
    return &run->processes.items[map_get(&loader->processes, (uint64_t)id) - 1];
}

static size_t process_index(struct loader *loader, int64_t id)
{
    const struct run_process *process = catalog_process(loader, id);

    return (size_t)(process - loader->run->processes.items);
}

static struct run_thread *find_thread(struct loader *loader, int64_t id, int64_t process)
{
    struct run *run = loader->run;

    if (!map_get(&loader->threads, (uint64_t)id)) {
        const size_t owner = process_index(loader, process);

        ARRAY_PUSH(run->threads, (struct run_thread){owner, ""});
        map_put(&loader->threads, (uint64_t)id, run->threads.count);
    }
    return &run->threads.items[map_get(&loader->threads, (uint64_t)id) - 1];
}

struct run_thread *catalog_thread(struct loader *loader, int64_t id)
{
    return find_thread(loader, id, 0);
}

struct run_module *catalog_leaf_module(struct loader *loader, int64_t stack)
{
    const struct stack_record *node = catalog_find(loader, RECORD_STACK, stack);
    const struct frame_record *frame =
        node ? catalog_find(loader, RECORD_FRAME, node->frame) : NULL;
    const uint64_t found = frame ? map_get(&loader->modules, (uint64_t)frame->module) : 0;

    return found ? &loader->run->modules.items[found - 1] : NULL;
}

bool catalog_next_function(const struct loader *loader, struct stack_walk *walk)
{
    enum { MAX_STEPS = 400 }; /* A damaged recording can hold a cycle. */

    while (walk->steps++ < MAX_STEPS) {
        const struct line_record *line = catalog_find(loader, RECORD_LINE, walk->next_line);

        if (line) {
            const struct function_record *function =
                catalog_find(loader, RECORD_FUNCTION, line->function);

            walk->next_line = line->outer;
            if (!function)
                continue;
            walk->function = function->name;
            walk->file = function->file;
            walk->line = (uint32_t)line->line;
            return true;
        }

        const struct stack_record *node = catalog_find(loader, RECORD_STACK, walk->stack);

        if (!node)
            break;

        const struct frame_record *frame = catalog_find(loader, RECORD_FRAME, node->frame);
        const struct module_record *module =
            frame ? catalog_find(loader, RECORD_MODULE, frame->module) : NULL;

        walk->stack = node->caller;
        walk->next_line = frame ? frame->line : 0;
        walk->module = module ? module->path : "";
    }
    return false;
}

static void update_text(struct run *run, const char **kept, const char *text)
{
    if (strcmp(*kept, text) != 0)
        *kept = run_copy_text(run, text);
}

static void define_process(struct loader *loader, const struct process_record *record)
{
    struct run_process *process = catalog_process(loader, record->id);

    /* The recorder's last word on a process that has ended has only its name. */
    if (*record->command || strcmp(process->name, record->name) != 0) {
        update_text(loader->run, &process->command, record->command);
        update_text(loader->run, &process->title, record->title);
    }
    update_text(loader->run, &process->name, record->name);
    process->parent = (size_t)record->parent; /* an id, until the survey is over */
    process->pid = record->pid;
    process->began = is_amount(record->began) ? record->began : 0;
    process->engines = (unsigned)record->engines & ((1U << ENGINE_LIMIT) - 2);
    process->heap_visible = record->heap_visible;
    process->is_fork = record->is_fork;
    process->own_heap = runtime_with_own_heap((uint64_t)record->runtimes);
    process->task_word = runtime_task_word((uint64_t)record->runtimes);
}

static void define_thread(struct loader *loader, const struct thread_record *record)
{
    struct run_thread *thread = find_thread(loader, record->id, record->process);

    thread->name = run_copy_text(loader->run, record->name);
    thread->tid = record->tid;
    thread->task = MAX(record->task, -LOADER_LIMIT);
}

static void define_module(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    struct module_record module = record->module;

    module.path = run_copy_text(run, module.path);
    module.build_id = run_copy_text(run, module.build_id);
    store(loader, record, &module, sizeof module);
    if (!map_get(&loader->modules, (uint64_t)module.id))
        map_put(&loader->modules, (uint64_t)module.id, run->modules.count + 1);
    *ARRAY_AT(run->modules, map_get(&loader->modules, (uint64_t)module.id) - 1) =
        (struct run_module){module.path, module.quality};
}

static void define_function(struct loader *loader, const struct record *record)
{
    const bool is_new = record->id && !catalog_find(loader, RECORD_FUNCTION, record->id);
    struct function_record function = record->function;

    function.name = run_copy_text(loader->run, function.name);
    function.system_name = run_copy_text(loader->run, function.system_name);
    function.file = run_copy_text(loader->run, function.file);
    function.home = run_copy_text(loader->run, function.home);
    store(loader, record, &function, sizeof function);
    loader->may_have_python |= is_python_file(function.file, "");
    if (is_new)
        ARRAY_PUSH(loader->functions, (void *)catalog_find(loader, RECORD_FUNCTION, record->id));
}

void catalog_define(struct loader *loader, const struct record *record)
{
    struct run *run = loader->run;
    struct label_record label = record->label;
    struct site_record site = record->site;

    switch (record->type) {
    case RECORD_PROCESS:
        define_process(loader, &record->process);
        break;
    case RECORD_THREAD:
        define_thread(loader, &record->thread);
        break;
    case RECORD_MODULE:
        define_module(loader, record);
        break;
    case RECORD_FUNCTION:
        define_function(loader, record);
        break;
    case RECORD_LABEL:
        label.key = run_copy_text(run, label.key);
        label.value = run_copy_text(run, label.value);
        store(loader, record, &label, sizeof label);
        break;
    case RECORD_LINE:
        store(loader, record, &record->line, sizeof record->line);
        break;
    case RECORD_FRAME:
        store(loader, record, &record->frame, sizeof record->frame);
        break;
    case RECORD_STACK:
        store(loader, record, &record->stack, sizeof record->stack);
        break;
    case RECORD_SITE:
        site.phase_name = *site.phase_name ? run_copy_text(run, site.phase_name) : NULL;
        store(loader, record, &site, sizeof site);
        break;
    default:
        break;
    }
}
