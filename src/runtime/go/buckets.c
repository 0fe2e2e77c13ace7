#include "runtime/go/buckets.h"

#include "base/text/escape.h"
#include "capture/stacks/stacks.h"

/* Buckets lie close together, so many are read at once. A gap of less than a page is mapped. */
enum { WIDEST_GAP = SMALLEST_PAGE - 1, LONGEST_READ = 256 << 10 };
enum { MOST_CALLERS = 1100 };

struct bucket_head {
    uint64_t next_in_table, next, type, hash, size, caller_count;
};

/* What allocates, locks or unlocks for the program. Go's own profiles leave it out too. */
static bool is_plumbing(const struct go_process *go, uint64_t address)
{
    const char *name = module_go_function(go->module, address - go->bias);

    return name &&
           (text_starts_with(name, "runtime.") || text_starts_with(name, "internal/runtime/"));
}

/* A bucket has a return address for each function, inlined or not. A frame here stands for all that
 * were inlined at it. */
static int64_t add_stack(struct capture *capture, struct go_process *go, const uint64_t *callers,
                         size_t count)
{
    const size_t deepest = go->layout->release < 23 ? 32 : 128;
    static struct unwound unwound;
    size_t skipped = 0;

    unwound.count = 0;
    for (size_t i = 0; i < count && unwound.count < UNWIND_MAX_FRAMES; i++)
        if (i == 0 || !module_go_is_inlined_at(go->module, callers[i - 1] - 1 - go->bias,
                                               callers[i] - 1 - go->bias))
            unwound.frames[unwound.count++] = (struct stack_frame){.position = callers[i] - 1};

    const char *root =
        count ? module_go_function(go->module, callers[count - 1] - 1 - go->bias) : NULL;

    unwound.end = count < deepest || (root && strcmp(root, "runtime.goexit") == 0)
                      ? UNWIND_COMPLETE
                      : UNWIND_TOO_DEEP;
    while (skipped < unwound.count && is_plumbing(go, unwound.frames[skipped].position))
        skipped++;
    return stacks_add(capture->stacks, go->process, &unwound,
                      skipped < unwound.count ? skipped : 0);
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct go_bucket *)a)->record, ((const struct go_bucket *)b)->record);
}

/* The list has the newest first. In memory that is damaged it may run in a circle. */
static bool find_new(struct go_buckets *buckets, struct capture *capture, struct go_process *go)
{
    const size_t known = buckets->all.count;
    uint64_t newest, callers[MOST_CALLERS];
    struct bucket_head head;

    if (!go_read(go, buckets->list, &newest, sizeof newest))
        return false;
    for (uint64_t at = newest; at && !map_get(&buckets->found, at); at = head.next) {
        if (buckets->all.count == GO_MOST_BUCKETS) {
            capture_warn(capture, "go buckets",
                         "%s has over %d distinct stacks in a profile of its runtime; the rest "
                         "were left out.",
                         go->process->name, GO_MOST_BUCKETS);
            break;
        }
        if (!go_read(go, at, &head, sizeof head) || head.type != buckets->type ||
            head.caller_count > MOST_CALLERS || head.size >> 47 ||
            !go_read(go, at + sizeof head, callers, head.caller_count * 8))
            break;
        map_put(&buckets->found, at, 1);
        ARRAY_RESERVE(buckets->all, buckets->all.count + 1);
        buckets->all.items[buckets->all.count] = (struct go_bucket){
            at + sizeof head + head.caller_count * 8, head.size,
            head.caller_count ? callers[0] - 1 : 0,
            add_stack(capture, go, callers, head.caller_count), (uint32_t)buckets->all.count};
        buckets->all.count++;
    }
    if (buckets->all.count > known)
        ARRAY_SORT(buckets->all, by_address);
    return true;
}

bool go_buckets_read(struct go_buckets *buckets, struct capture *capture, struct go_process *go,
                     go_bucket_reader *reader, void *context)
{
    if (!find_new(buckets, capture, go))
        return false;
    if (!buckets->all.count)
        return true;

    const struct go_bucket *const last = buckets->all.items + buckets->all.count;

    for (const struct go_bucket *first = buckets->all.items, *end; first < last; first = end) {
        for (end = first + 1; end < last && end->record - end[-1].record <= WIDEST_GAP &&
                              end->record - first->record < LONGEST_READ;)
            end++;

        const size_t size = end[-1].record + buckets->record_size - first->record;
        char *bytes = buffer_reserve(&buckets->bytes, size);
        bool is_news = false;

        for (int reading = 0; reading == 0 || (reading == 1 && is_news); reading++) {
            if (!go_read(go, first->record, bytes, size))
                return false;
            for (const struct go_bucket *bucket = first; bucket < end; bucket++)
                is_news |=
                    reader(context, bucket,
                           (uint64_t *)bytes + (bucket->record - first->record) / 8, reading == 0);
        }
    }
    return true;
}

void go_buckets_free(struct go_buckets *buckets)
{
    ARRAY_FREE(buckets->all);
    map_free(&buckets->found);
    buffer_free(&buckets->bytes);
}
