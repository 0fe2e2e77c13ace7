#include "runtime/go/goroutines.h"

static void *probe(const struct image *image)
{
    struct go_file *file = image_is_go(image) ? NEW(struct go_file) : NULL;

    if (file)
        go_table_open(&file->table, image);
    return file;
}

static bool find_rule(void *code, uint64_t address, struct rule *rule)
{
    return go_table_rule(&((struct go_file *)code)->table, address, rule);
}

static bool find_names(void *code, uint64_t address, struct names *names)
{
    const struct go_file *file = code;

    if (file->table.function_count)
        names->quality = NAMES_DEBUG;
    return go_table_names(&file->table, address, names);
}

static void *attach(struct capture *capture, struct process *process, struct module *module,
                    uint64_t bias)
{
    struct goroutines *set = NEW(struct goroutines);

    set->go = (struct go_process){process, module, bias};
    set->ledger = (struct go_ledger){capture, process};
    if (capture_wants(capture, PROFILE_HEAP))
        capture_warn(capture, "go heap",
                     "%s is a Go program. Go does not use malloc, so what Go code allocates "
                     "shows only in resident memory. runtime/pprof can say where.",
                     process->name);
    return set;
}

static void poll(void *set, int64_t now)
{
    goroutines_poll(set, now);
}

static void detach(void *state, int64_t time)
{
    struct goroutines *set = state;

    goroutines_detach(set, time);
    go_process_free(&set->go);
    free(set);
}

const struct runtime go_runtime = {
    .name = "Go",
    .task = "goroutine",
    .has_own_heap = true,
    .probe = probe,
    .release = free,
    .rule = find_rule,
    .names = find_names,
    .step = go_step,
    .attach = attach,
    .label = goroutines_label,
    .claim = goroutines_claim,
    .credit = goroutines_credit,
    .poll = poll,
    .detach = detach,
};
