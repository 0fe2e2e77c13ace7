/* From the recording's frames, stacks and threads to a profile's locations, samples and labels. */
#include "profile/load/loader.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/code_kind.h"

#include <stdio.h>

/* A damaged recording can hold a cycle. */
enum { MAX_DEPTH = 1100, MAX_LINES = 64, MAX_USER_LABELS = 16, OWN_LABELS = 18 };

/* Modules are laid out apart, so that tools which go by address cannot confuse them. */
enum { MODULE_SPACING_BITS = 40 };

static const char *const own_label_keys[] = {
    "process", "pid",  "thread",     "tid",  "phase",  "state",        "bytes",
    "rank",    "host", "descriptor", "mode", "stream", "device",       "command",
    "title",   "idle", "cause",      "lock", "waiter", "waiter_thread"};

static uint64_t module_base(const struct module_record *module)
{
    return (uint64_t)module->id << MODULE_SPACING_BITS;
}

static uint32_t find_mapping(struct builder *builder, const struct module_record *module)
{
    struct profile *profile = builder->profile;
    const uint64_t known = id_map_get(&builder->mappings, (uint64_t)module->id);

    if (known)
        return (uint32_t)known - 1;

    const uint32_t index = profile_add_mapping(
        profile, &(struct mapping){module_base(module) + (uint64_t)module->start,
                                   module_base(module) + (uint64_t)module->end,
                                   (uint64_t)module->offset, profile_string(profile, module->path),
                                   profile_string(profile, module->build_id)});

    id_map_put(&builder->mappings, (uint64_t)module->id, index + 1);
    return index;
}

/* pprof takes the first mapping for the program's. */
static const struct module_record *find_program(const struct loader *loader)
{
    const struct module_record *best = NULL;
    int best_score = 0;

    MAP_EACH (entry, loader->modules) {
        const struct module_record *module =
            catalog_find(loader, RECORD_MODULE, (int64_t)entry->key);

        if (!module)
            continue;

        const char *name = path_last_part(module->path);
        const int score = 2 * text_starts_with(name, loader->run->facts.program) +
                          could_be_the_executable(module->path);

        if (!best || score > best_score || (score == best_score && module->id < best->id)) {
            best = module;
            best_score = score;
        }
    }
    return best;
}

void builder_begin(struct loader *loader, struct builder *builder, enum run_profile kind,
                   int64_t period)
{
    const struct run *run = loader->run;
    const struct module_record *program = find_program(loader);
    char *comment = xasprintf("Command: %s", run->facts.command);

    *builder = (struct builder){profile_new()};
    builder->profile->time = run->facts.started + run->start;
    builder->profile->duration = run->duration - run->start;
    ARRAY_PUSH(builder->profile->comments, profile_string(builder->profile, comment));
    free(comment);
    if (run_is_partial(run)) {
        comment = run->start == run->duration
                      ? xasprintf("At %s into the run", format_duration(run->start).text)
                      : xasprintf("Only %s to %s of the run", format_duration(run->start).text,
                                  format_duration(run->duration).text);
        ARRAY_PUSH(builder->profile->comments, profile_string(builder->profile, comment));
        free(comment);
    }
    if (program)
        find_mapping(builder, program);
    for (unsigned i = 0; i <= kind_column(kind); i++)
        profile_add_type(builder->profile, profile_kinds[kind].columns[i][0],
                         profile_kinds[kind].columns[i][1]);
    builder->profile->period_type = builder->profile->types[TIME_COLUMN];
    builder->profile->period = period;
}

struct profile *builder_end(struct builder *builder)
{
    struct profile *profile = builder->profile;

    id_map_free(&builder->locations, NULL);
    id_map_free(&builder->functions, NULL);
    id_map_free(&builder->mappings, NULL);
    map_free(&builder->timeline_entries);
    intern_free(&builder->label_keys);
    ARRAY_FREE(builder->label_sets);
    arena_free(&builder->labels);
    intern_free(&builder->keys);
    ARRAY_FREE(builder->samples);
    *builder = (struct builder){0};
    return profile;
}

static uint32_t add_function(struct profile *profile, const struct function_record *function)
{
    return profile_add_function(profile,
                                &(struct function){profile_string(profile, function->name),
                                                   profile_string(profile, function->system_name),
                                                   profile_string(profile, function->file),
                                                   (uint32_t)function->start_line});
}

static uint32_t find_function(struct builder *builder, const struct function_record *function)
{
    uint32_t found = (uint32_t)id_map_get(&builder->functions, (uint64_t)function->id);

    if (!found) {
        found = add_function(builder->profile, function) + 1;
        id_map_put(&builder->functions, (uint64_t)function->id, found);
    }
    return found - 1;
}

/* For a frame whose name had not been found when the recording ended. */
static struct line unnamed_line(struct profile *profile, const struct module_record *module,
                                int64_t address)
{
    char name[320] = FRAME_LOST;

    if (module)
        snprintf(name, sizeof name, "%s+0x%llx", path_last_part(module->path),
                 (unsigned long long)address);
    return (struct line){add_function(
        profile, &(struct function_record){.name = name, .system_name = name, .file = ""})};
}

/* Returns the location plus one, or 0 if `without_wrappers` leaves nothing of the frame. */
static uint32_t make_location(struct loader *loader, struct builder *builder, int64_t id,
                              bool without_wrappers)
{
    struct profile *profile = builder->profile;
    const struct frame_record *frame = catalog_find(loader, RECORD_FRAME, id);
    const struct module_record *module =
        frame ? catalog_find(loader, RECORD_MODULE, frame->module) : NULL;
    const struct line_record *line = frame ? catalog_find(loader, RECORD_LINE, frame->line) : NULL;
    struct line lines[MAX_LINES];
    struct location location = {.mapping = PROFILE_NO_MAPPING, .lines = lines};
    size_t seen = 0;

    for (; line && seen < MAX_LINES;
         line = catalog_find(loader, RECORD_LINE, line->outer), seen++) {
        const struct function_record *function =
            catalog_find(loader, RECORD_FUNCTION, line->function);

        if (!function)
            lines[location.line_count++] = unnamed_line(profile, module, frame->address);
        else if (!without_wrappers || location.line_count ||
                 code_kind_of(function->name, "", "") != CODE_ALLOCATOR)
            lines[location.line_count++] =
                (struct line){find_function(builder, function), (uint32_t)line->line};
    }
    if (!seen)
        lines[location.line_count++] = unnamed_line(profile, module, frame ? frame->address : 0);
    if (!location.line_count)
        return 0;
    if (module) {
        location.mapping = find_mapping(builder, module);
        location.address = module_base(module) + (uint64_t)frame->address;
    }
    return profile_add_location(profile, &location) + 1;
}

static uint32_t find_location(struct loader *loader, struct builder *builder, int64_t frame,
                              bool without_wrappers)
{
    const uint64_t key = (uint64_t)frame << 1 | without_wrappers;
    uint32_t found = (uint32_t)id_map_get(&builder->locations, key);

    if (!found && (found = make_location(loader, builder, frame, without_wrappers)))
        id_map_put(&builder->locations, key, found);
    return found;
}

static uint32_t make_stack(struct loader *loader, struct builder *builder,
                           const struct sample_key *key, uint32_t stack[MAX_DEPTH + 1])
{
    uint32_t depth = 0;
    int64_t id = key->stack;
    const struct stack_record *node;

    for (size_t steps = 0; steps < MAX_DEPTH && (node = catalog_find(loader, RECORD_STACK, id));
         steps++) {
        const uint32_t found =
            find_location(loader, builder, node->frame, key->block_size && !depth && node->caller);

        if (found)
            stack[depth++] = found - 1;
        id = node->caller;
    }
    if (id || !depth)
        stack[depth++] = profile_add_named_location(builder->profile, FRAME_LOST);
    return depth;
}

struct label_list {
    struct profile *profile;
    struct label items[OWN_LABELS + MAX_USER_LABELS];
    uint32_t count;
};

static void add_label(struct label_list *labels, const char *key, const char *text)
{
    if (text && *text)
        labels->items[labels->count++] = (struct label){profile_string(labels->profile, key),
                                                        profile_string(labels->profile, text)};
}

/* As text, because pprof would treat a number as an amount. */
static void add_id_label(struct label_list *labels, const char *key, int64_t id)
{
    char text[24];

    snprintf(text, sizeof text, "%lld", (long long)id);
    add_label(labels, key, id ? text : NULL);
}

static void add_rank_labels(struct label_list *labels, const struct run_record *facts)
{
    char rank[24];

    snprintf(rank, sizeof rank, "%lld", (long long)facts->rank);
    add_label(labels, "rank", rank);
    add_label(labels, "host", facts->host);
}

static void add_user_label(struct label_list *labels, const struct label_record *label)
{
    bool is_taken = text_starts_with(label->key, "pprof::") || is_task_word(label->key);

    for (size_t i = 0; i < COUNT(own_label_keys); i++)
        is_taken |= strcmp(label->key, own_label_keys[i]) == 0;

    char *key = xasprintf("%s%s", is_taken ? "user." : "", label->key);

    add_label(labels, key, label->value);
    free(key);
}

static void make_labels(struct loader *loader, const struct sample_key *key,
                        struct label_list *labels)
{
    const struct run_thread *thread = catalog_thread(loader, key->thread);
    const struct run_process *process = &loader->run->processes.items[thread->process];
    const struct label_record *label = catalog_find(loader, RECORD_LABEL, key->labels);
    /* A damaged recording may have lost the process. */
    const char *task_word = process->task_word ? process->task_word : runtime_task_word(0);

    add_label(labels, "process", process->name);
    add_id_label(labels, "pid", process->pid);
    add_label(labels, "thread", thread->name);
    add_id_label(labels, "tid", thread->tid);
    if (thread->task < 0)
        add_label(labels, task_word, "others");
    else
        add_id_label(labels, task_word, thread->task);
    add_label(labels, "phase", key->phase);
    add_label(labels, key->extra_key, key->extra_value);
    add_label(labels, "descriptor", key->descriptor);
    add_label(labels, "device", key->device);
    add_label(labels, "command", process->command);
    add_label(labels, "title", process->title);
    add_label(labels, "lock", key->lock);
    add_label(labels, "waiter", key->waiter);
    add_label(labels, "waiter_thread", key->waiter_thread);
    if (thread->is_idle && labels->profile == loader->wall.profile)
        add_label(labels, "idle", "true");
    if (*loader->run->facts.job)
        add_rank_labels(labels, &loader->run->facts);
    for (size_t i = 0; label && i < MAX_USER_LABELS;
         i++, label = catalog_find(loader, RECORD_LABEL, label->next))
        add_user_label(labels, label);
}

static void find_labels(struct loader *loader, struct builder *builder,
                        const struct sample_key *key, struct label_list *labels)
{
    struct sample_key shared = *key;

    shared.stack = shared.block_size = 0;

    const uint32_t index = intern(&builder->label_keys, &shared, sizeof shared);

    if (index == builder->label_sets.count) {
        make_labels(loader, key, labels);
        ARRAY_PUSH(builder->label_sets,
                   (struct sample){.labels = arena_copy(&builder->labels, labels->items,
                                                        labels->count * sizeof *labels->items),
                                   .label_count = labels->count});
    }
    labels->count = builder->label_sets.items[index].label_count;
    memcpy(labels->items, builder->label_sets.items[index].labels,
           labels->count * sizeof *labels->items);
    if (key->block_size > 0) {
        const string_id bytes = profile_string(labels->profile, "bytes");

        labels->items[labels->count++] =
            (struct label){.key = bytes, .unit = bytes, .number = key->block_size};
    }
}

uint32_t builder_sample(struct loader *loader, struct builder *builder,
                        const struct sample_key *key)
{
    const uint32_t index = intern(&builder->keys, key, sizeof *key);

    if (index == builder->samples.count) {
        uint32_t stack[MAX_DEPTH + 1];
        int64_t zeros[PROFILE_MAX_TYPES] = {0};
        struct label_list labels = {builder->profile};
        const uint32_t depth = make_stack(loader, builder, key, stack);

        find_labels(loader, builder, key, &labels);
        ARRAY_PUSH(builder->samples,
                   profile_add_sample(builder->profile, &(struct sample){stack, labels.items, zeros,
                                                                         depth, labels.count}));
    }
    return builder->samples.items[index];
}

uint32_t timeline_bucket(const struct run *run, int64_t time)
{
    return (uint32_t)MIN(MAX(time - run->start, 0) / run->timeline.bucket_length,
                         TIMELINE_BUCKETS - 1);
}

void builder_add_counted(struct loader *loader, struct builder *builder, enum run_profile kind,
                         struct sample_key key, struct counted added)
{
    if (!builder->profile || !is_amount(added.amount) || !is_amount(added.count) ||
        !is_amount(builder->total + added.amount + added.count))
        return;

    const struct run_phase *phase = phase_at(loader->run, added.time, &(int64_t){0});

    key.phase = phase ? phase->name : NULL;

    const uint32_t sample = builder_sample(loader, builder, &key);

    builder->total += added.amount + added.count;
    builder->profile->samples.items[sample].values[SAMPLES_COLUMN] += added.count;
    builder->profile->samples.items[sample].values[TIME_COLUMN] += added.amount;
    builder_add_to_timeline(
        loader, builder, kind,
        (struct timeline_entry){sample, timeline_bucket(loader->run, added.time), added.amount});
}

void timeline_set_level(const struct run *run, int64_t *series, struct timeline_level *level,
                        int64_t value, int64_t time)
{
    const uint32_t bucket = timeline_bucket(run, time);

    for (; level->bucket < bucket; level->bucket++)
        series[level->bucket + 1] = level->value;
    series[bucket] = MAX(series[bucket], value);
    level->value = value;
    if (run->observer)
        run->observer->level(run->observer, run, series, time, value);
}

void builder_add_to_timeline(struct loader *loader, struct builder *builder, enum run_profile kind,
                             struct timeline_entry entry)
{
    __typeof__(loader->run->timeline.entries[0]) *entries = &loader->run->timeline.entries[kind];
    const uint64_t key = pair_key(entry.sample, entry.bucket),
                   found = map_get(&builder->timeline_entries, key);

    if (found) {
        add_amount(&entries->items[found - 1].value, entry.value);
    } else if (entry.value) {
        ARRAY_PUSH(*entries, entry);
        map_put(&builder->timeline_entries, key, entries->count);
    }
}
