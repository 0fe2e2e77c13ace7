#include "capture/tasks/markers.h"

#include "capture/accounts/heap.h"
#include "capture/sources/channel.h"

enum { MAX_LABELS_A_THREAD = 16, MAX_LABEL_SETS = 200000, MAX_PHASE_NAMES = 10000 };

struct label_node {
    uint32_t next, key, value; /* `next` is an id; the others index the texts */
};

struct own_totals {
    int64_t process;
    struct allocation_totals read, told;
};

struct markers {
    ARRAY(struct own_totals) own_heaps;
    struct allocation_totals ended_heaps;
    struct intern_table phase_names;
    ARRAY(int64_t) first_ordinals; /* of each name */
    struct record current;
    int64_t key, owner; /* the owner is a process's id, or 0 */
    struct intern_table label_texts, label_nodes;
};

struct markers *markers_new(void)
{
    return NEW(struct markers);
}

void markers_delete(struct markers *markers)
{
    intern_free(&markers->phase_names);
    ARRAY_FREE(markers->own_heaps);
    ARRAY_FREE(markers->first_ordinals);
    intern_free(&markers->label_texts);
    intern_free(&markers->label_nodes);
    free(markers);
}

void markers_count_own_heap(struct capture *capture, const struct process *process,
                            struct allocation_totals totals, bool is_told)
{
    struct markers *markers = capture->markers;
    size_t index = 0;

    while (index < markers->own_heaps.count &&
           markers->own_heaps.items[index].process != process->record.id)
        index++;

    struct own_totals *own = ARRAY_AT(markers->own_heaps, index);

    own->process = process->record.id;
    *(is_told ? &own->told : &own->read) = totals;
}

static void add_totals(struct allocation_totals *sum, struct allocation_totals part)
{
    sum->objects += part.objects;
    sum->bytes += part.bytes;
}

static void mark(struct capture *capture, const struct process *by, const char *name,
                 struct allocation_totals totals, int64_t time)
{
    struct markers *markers = capture->markers;
    const int64_t owner = by ? by->record.id : 0, ordinal = markers->current.phase.ordinal + 1;
    uint32_t index;

    if (!*name && (!markers->key || (owner && owner != markers->owner)))
        return;
    if (markers->key && markers->owner && owner && owner != markers->owner)
        capture_warn(capture, "shared phases",
                     "Several processes marked phases at the same time. A phase holds for the "
                     "whole tree, so "
                     "each marker ended the other's phase; profile them in separate runs.");
    if (*name && markers->phase_names.entries.count >= MAX_PHASE_NAMES &&
        !intern_find(&markers->phase_names, name, strlen(name), &index)) {
        capture_warn(capture, "phase names",
                     "The program used over %d phase names; the later ones count as \"other\".",
                     MAX_PHASE_NAMES);
        name = "other";
        if (owner == markers->owner && strcmp(markers_phase_name(markers), name) == 0)
            return;
    }
    index = intern_text(&markers->phase_names, name);
    if (index == markers->first_ordinals.count)
        ARRAY_PUSH(markers->first_ordinals, ordinal);
    add_totals(&totals, markers->ended_heaps);
    ARRAY_EACH (own, markers->own_heaps)
        add_totals(&totals, own->told.bytes ? own->told : own->read);
    heap_flush(capture, time);
    markers->key = *name ? markers->first_ordinals.items[index] : 0;
    markers->owner = owner;
    markers->current = (struct record){
        RECORD_PHASE, MAX(time, markers->current.time),
        .phase = {ordinal, (int64_t)totals.objects, (int64_t)totals.bytes,
                  heap_live_bytes(capture->heap), heap_take_recent_peak(capture->heap),
                  interned_bytes(&markers->phase_names, index)}};
    capture_add(capture, markers->current);
}

void markers_read_heaps(struct capture *capture)
{
    ARRAY_EACH (process, capture->tree->processes)
        if (!(*process)->has_ended)
            runtimes_read_heap(capture, *process, false);
}

void markers_phase(struct capture *capture, const struct process *by, const char *name,
                   struct allocation_totals totals, int64_t time)
{
    markers_read_heaps(capture);
    mark(capture, by, name, totals, time);
}

void markers_phase_as_read(struct capture *capture, const struct process *by, const char *name,
                           int64_t time)
{
    mark(capture, by, name, channel_allocation_totals(capture->channel, NULL), time);
}

void markers_leave(struct capture *capture, const struct process *process, int64_t time)
{
    struct markers *markers = capture->markers;

    if (!process)
        markers_read_heaps(capture);
    for (size_t i = markers->own_heaps.count; i-- > 0;) {
        struct own_totals *own = &markers->own_heaps.items[i];

        if (process && own->process != process->record.id)
            continue;
        add_totals(&markers->ended_heaps,
                   own->told.bytes > own->read.bytes ? own->told : own->read);
        *own = markers->own_heaps.items[--markers->own_heaps.count];
    }
    if (markers->key && (!process || process->record.id == markers->owner))
        markers_phase_as_read(capture, process, "", time);
}

void markers_restate(struct capture *capture)
{
    if (capture->markers->key)
        capture_add(capture, capture->markers->current);
}

int64_t markers_phase_key(const struct markers *markers)
{
    return markers->key;
}

bool markers_have_come(const struct markers *markers)
{
    return markers->first_ordinals.count;
}

const char *markers_phase_name(const struct markers *markers)
{
    return markers->key ? markers->current.phase.name : "";
}

static uint32_t add_node(struct capture *capture, struct label_node node)
{
    struct markers *markers = capture->markers;
    const size_t known = markers->label_nodes.entries.count;
    const uint32_t id = intern(&markers->label_nodes, &node, sizeof node) + 1;

    if (id > known)
        writer_define(capture->writer,
                      &(struct record){
                          RECORD_LABEL,
                          .label = {id, node.next, interned_bytes(&markers->label_texts, node.key),
                                    interned_bytes(&markers->label_texts, node.value)}});
    return id;
}

static bool find_text(struct capture *capture, const char *text, uint32_t *index)
{
    struct markers *markers = capture->markers;

    if (markers->label_nodes.entries.count < MAX_LABEL_SETS) {
        *index = intern_text(&markers->label_texts, text);
        return true;
    }
    capture_warn(
        capture, "label sets",
        "The program used over %d distinct sets of labels; values that came later were left out.",
        MAX_LABEL_SETS);
    return intern_find(&markers->label_texts, text, strlen(text), index);
}

int64_t markers_with_label(struct capture *capture, int64_t labels, const char *key,
                           const char *value)
{
    struct label_node nodes[MAX_LABELS_A_THREAD], changed = {0};
    size_t count = 0;
    uint32_t set = 0;

    if (!*key || !find_text(capture, key, &changed.key))
        return labels;
    for (uint32_t id = (uint32_t)labels; id;) {
        const struct label_node *node = interned_bytes(&capture->markers->label_nodes, id - 1);

        if (node->key != changed.key)
            nodes[count++] = *node;
        id = node->next;
    }
    if (count == MAX_LABELS_A_THREAD) {
        capture_warn(capture, "label count", "A thread has room for %d labels; more were left out.",
                     MAX_LABELS_A_THREAD);
        return labels;
    }
    while (count-- > 0)
        set = add_node(capture, (struct label_node){set, nodes[count].key, nodes[count].value});
    if (*value && find_text(capture, value, &changed.value))
        set = add_node(capture, (struct label_node){set, changed.key, changed.value});
    return set;
}

void markers_label(struct capture *capture, struct thread *thread, const char *key,
                   const char *value)
{
    thread->labels = markers_with_label(capture, thread->labels, key, value);
}
