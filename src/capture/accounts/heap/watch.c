#include "capture/accounts/heap/watch.h"

void heap_watch_add(struct heap_watches *watches, struct heap_watch *watch)
{
    pthread_mutex_lock(&watches->lock);
    ARRAY_PUSH(watches->list, watch);
    watches->has_any = true;
    pthread_mutex_unlock(&watches->lock);
}

void heap_watch_remove(struct heap_watches *watches, struct heap_watch *watch)
{
    pthread_mutex_lock(&watches->lock);
    for (size_t i = watches->list.count; i-- > 0;)
        if (watches->list.items[i] == watch)
            watches->list.items[i] = watches->list.items[--watches->list.count];
    watches->has_any = watches->list.count;
    if (!watches->list.count)
        ARRAY_FREE(watches->list);
    pthread_mutex_unlock(&watches->lock);
}

bool heap_watch_take(struct heap_watches *watches, struct heap_watch *watch,
                     struct heap_crossing *crossing)
{
    pthread_mutex_lock(&watches->lock);

    const bool has_one = watch->taken < watch->noticed;

    if (has_one)
        *crossing = watch->waiting[watch->taken++ % MOST_WAITING_CROSSINGS];
    pthread_mutex_unlock(&watches->lock);
    return has_one;
}

/* Every measure starts again from a crossing of any, and the one in use only ever rises. */
static bool note(struct heap_watch *watch, int64_t bytes, int64_t time)
{
    *(bytes < 0 ? &watch->freed : &watch->allocated) += llabs(bytes);

    const int64_t reached[HEAP_MEASURES] = {watch->allocated, watch->freed,
                                            watch->allocated - watch->freed, time - watch->since};

    for (enum heap_measure measure = 0; measure < HEAP_MEASURES; measure++) {
        if (!watch->steps[measure] ||
            reached[measure] - watch->passed[measure] < watch->steps[measure] ||
            watch->noticed - watch->taken == MOST_WAITING_CROSSINGS)
            continue;
        for (size_t i = 0; i < HEAP_MEASURES; i++)
            watch->passed[i] = MAX(watch->passed[i], reached[i]);
        watch->waiting[watch->noticed++ % MOST_WAITING_CROSSINGS] =
            (struct heap_crossing){time, measure};
        return true;
    }
    return false;
}

bool heap_watches_note(struct heap_watches *watches, pid_t pid, int64_t bytes, int64_t time)
{
    bool is_crossing = false;

    pthread_mutex_lock(&watches->lock);
    ARRAY_EACH (watch, watches->list)
        if ((*watch)->pid == pid && time >= (*watch)->since)
            is_crossing |= note(*watch, bytes, time);
    pthread_mutex_unlock(&watches->lock);
    return is_crossing;
}
