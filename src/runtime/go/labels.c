/* The labels of runtime/pprof. A CPU sample is some milliseconds old when it gets here, and its
 * goroutine may have gone on to other work. So they are taken from the frame of pprof.Do in the
 * sample's own stack, and from the goroutine only if they came some other way. */
#include "runtime/go/goroutines.h"

#include "arch/go.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/markers.h"

enum { MOST_LABELS = 64, MAP_SLOTS = 8, FIRST_USED_HASH = 5, MOST_MAP_BUCKETS = 32 };

struct text {
    uint64_t address, size;
};

struct pair {
    char key[MESSAGE_MAX_NAME + 1], value[MESSAGE_MAX_NAME + 1];
};

struct pairs {
    size_t count;
    struct pair items[MOST_LABELS];
};

/* Memory that has been collected and used again seldom passes for text. */
static bool read_text(const struct go_process *go, struct text text, char *into)
{
    const size_t size = MIN(text.size, MESSAGE_MAX_NAME);

    into[size] = '\0';
    return text.size < 1 << 20 && go_read(go, text.address, into, size) && strlen(into) == size;
}

static bool add_pair(const struct go_process *go, struct text key, struct text value,
                     struct pairs *pairs)
{
    struct pair *pair = &pairs->items[pairs->count];

    return pairs->count == MOST_LABELS ||
           (read_text(go, key, pair->key) && read_text(go, value, pair->value) && ++pairs->count);
}

/* From Go 1.24 they are a slice. */
static bool read_list(const struct go_process *go, uint64_t address, struct pairs *pairs)
{
    struct text list, texts[MOST_LABELS][2];

    if (!go_read(go, address, &list, sizeof list) || list.size > MOST_LABELS ||
        !go_read(go, list.address, texts, list.size * sizeof *texts))
        return false;
    for (size_t i = 0; i < list.size; i++)
        if (!add_pair(go, texts[i][0], texts[i][1], pairs))
            return false;
    return true;
}

static bool read_buckets(const struct go_process *go, uint64_t first, size_t count,
                         struct pairs *pairs)
{
    struct {
        uint8_t hashes[MAP_SLOTS];
        struct text keys[MAP_SLOTS], values[MAP_SLOTS];
        uint64_t overflow;
    } bucket;

    for (size_t i = 0, read = 0; first && i < count; i++)
        for (uint64_t at = first + i * sizeof bucket; at; at = bucket.overflow) {
            if (read++ == MOST_MAP_BUCKETS || !go_read(go, at, &bucket, sizeof bucket))
                return false;
            for (size_t slot = 0; slot < MAP_SLOTS; slot++)
                if (bucket.hashes[slot] >= FIRST_USED_HASH &&
                    !add_pair(go, bucket.keys[slot], bucket.values[slot], pairs))
                    return false;
        }
    return true;
}

/* A map that has grown may have some still in its old buckets. */
static bool read_map(const struct go_process *go, uint64_t address, struct pairs *pairs)
{
    struct {
        uint64_t count;
        uint8_t flags, bucket_bits;
        uint64_t buckets, old_buckets;
    } map;

    return go_read(go, go_read_word(go, address), &map, sizeof map) && map.bucket_bits < 5 &&
           read_buckets(go, map.buckets, 1U << map.bucket_bits, pairs) &&
           read_buckets(go, map.old_buckets, 1U << map.bucket_bits >> 1, pairs) &&
           pairs->count == map.count;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->key, ((const struct pair *)b)->key);
}

int64_t goroutines_read_labels(struct goroutines *set, int64_t labels, uint64_t address)
{
    static struct pairs pairs;

    pairs.count = 0;
    if (!address || !go_open_memory(&set->go) || !go_release_is_known(set->go.layout->release) ||
        !(set->go.layout->release < 24 ? read_map : read_list)(&set->go, address, &pairs))
        return labels;
    qsort(pairs.items, pairs.count, sizeof *pairs.items, by_key);
    for (size_t i = 0; i < pairs.count; i++)
        labels = markers_with_label(set->ledger.capture, labels, pairs.items[i].key,
                                    pairs.items[i].value);
    return labels;
}

/* The labels in a context that pprof.WithLabels made, or 0. */
static uint64_t labels_of_context(const struct go_process *go, uint64_t context)
{
    struct {
        struct text parent, key;
        uint64_t type, value;
    } held;

    for (size_t i = 0; i < GO_LABEL_TYPES && (i || go_read(go, context, &held, sizeof held)); i++)
        if (go->layout->label_types[i] && held.type == go->bias + go->layout->label_types[i])
            return held.value;
    return 0;
}

static const struct stack_frame *find_do(const struct go_process *go, const struct unwound *unwound)
{
    for (size_t i = 0; i < unwound->count; i++) {
        const uint64_t address = unwound->frames[i].position - go->bias;

        if (address >= go->layout->labelling_start && address < go->layout->labelling_end)
            return &unwound->frames[i];
    }
    return NULL;
}

/* One that has ended since its sample has lost its labels, but not its id. */
static int64_t labels_of_g(struct goroutines *set, int64_t labels, uint64_t g,
                           const struct go_view *view)
{
    const uint64_t last = map_get(&set->labelled, g);

    if (view->place == GO_NOWHERE)
        return last >> 32 == (uint32_t)view->id ? (uint32_t)last : labels;
    labels = goroutines_read_labels(set, labels, view->labels);
    if (view->labels || last)
        map_put(&set->labelled, g, pair_key((uint32_t)view->id, (uint32_t)labels));
    return labels;
}

/* What the sample's goroutine has now: that in its register, or else the thread's. */
static int64_t present_labels(struct goroutines *set, struct thread *thread,
                              const struct unwound *unwound, const struct go_family *family)
{
    const unsigned number = go_convention.goroutine_register;
    uint64_t g = unwound->leaf.known & REGISTER_BIT(number) ? unwound->leaf.value[number] : 0;
    struct go_view view;

    for (int i = 0; i < 2; i++, g = i == 1 ? go_current(&set->go, thread) : 0)
        if (g && go_look(&set->go, &g, 1, &view) && view.id &&
            goroutines_family_at(set, view.start) &&
            (!family || goroutines_family_at(set, view.start) == family))
            return labels_of_g(set, thread->labels, g, &view);
    return thread->labels;
}

int64_t goroutines_label(void *state, struct thread *thread, int64_t stack)
{
    struct goroutines *set = state;
    struct go_process *go = &set->go;
    const struct stacks *stacks = set->ledger.capture->stacks;
    const struct unwound *unwound = stacks_latest(stacks, stack);

    if (!unwound || unwound->count < 2 || !go_has_started(go) || !go->layout->has_labels ||
        !go->layout->has_goroutines || !go_open_memory(go))
        return thread->labels;

    const struct stack_frame *frame = find_do(go, unwound);
    const bool is_whole = unwound->end == UNWIND_COMPLETE;
    struct go_family *family =
        is_whole ? goroutines_family_at(set, unwound->frames[unwound->count - 2].position) : NULL;
    uint64_t context, address = 0;

    if (frame && family)
        family->calls_do = true;
    if (frame && stacks_latest_word(stacks, frame->sp + go->layout->context_slot, &context))
        address = labels_of_context(go, context);
    else if (frame || !is_whole || (family && !family->calls_do))
        return present_labels(set, thread, unwound, family);
    return goroutines_read_labels(set, thread->labels, address);
}
