/* Growable arrays. A zeroed one is empty; growing moves the items. */
#ifndef VIGIL_BASE_ARRAY_H
#define VIGIL_BASE_ARRAY_H

#include "base/alloc.h"

#include <string.h>
#include <sys/param.h>

/* libc's evaluate an argument twice, so that a clock or a file would be read again. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(<, a, b, __COUNTER__)
#define MAX(a, b) PICK(>, a, b, __COUNTER__)
#define PICK(order, a, b, serial) PICK_NAMED(order, a, b, serial)
#define PICK_NAMED(order, a, b, n)                          \
    ({                                                      \
        __typeof__(1 ? (a) : (b)) a_##n = (a), b_##n = (b); \
        a_##n order b_##n ? a_##n : b_##n;                  \
    })

#define ARRAY(type)              \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

/* Makes room for `wanted` items in all. */
#define ARRAY_RESERVE(array, wanted) \
    ((array).items = array_grow((array).items, &(array).capacity, (wanted), sizeof *(array).items))

/* The item may be a compound literal. It must not read the array. */
#define ARRAY_PUSH(array, ...) \
    (ARRAY_RESERVE(array, (array).count + 1), (array).items[(array).count++] = (__VA_ARGS__))

/* A pointer to item `index`, after extending the array with zeroed items to hold it. */
#define ARRAY_AT(array, index)                                                      \
    ((array).items = array_extend((array).items, &(array).count, &(array).capacity, \
                                  (size_t)(index) + 1, sizeof *(array).items),      \
     &(array).items[index])

/* `item` points at each item in turn. */
#define ARRAY_EACH(item, array)                              \
    for (__typeof__ (&*(array).items)(item) = (array).items; \
         (item) && (item) < (array).items + (array).count; (item)++)

#define ARRAY_SORT(array, compare) \
    ((array).count ? qsort((array).items, (array).count, sizeof *(array).items, compare) : (void)0)

/* Leaves the items for which the condition holds, in their order. */
#define ARRAY_KEEP(item, array, ...)                   \
    do {                                               \
        size_t kept_count = 0;                         \
        ARRAY_EACH (item, array)                       \
            if (__VA_ARGS__)                           \
                (array).items[kept_count++] = *(item); \
        (array).count = kept_count;                    \
    } while (0)

/* The first index below `count` at which the condition holds, or else `count`. The search is
 * binary, so it must hold for all later ones too. */
#define FIRST_INDEX(index, count, ...)                      \
    ({                                                      \
        size_t low_ = 0;                                    \
        for (size_t high_ = (count); low_ < high_;) {       \
            const size_t index = low_ + (high_ - low_) / 2; \
            if (__VA_ARGS__)                                \
                high_ = (index);                            \
            else                                            \
                low_ = (index) + 1;                         \
        }                                                   \
        low_;                                               \
    })

/* The index of the first item whose `end` lies after `place`. The items are in order, and apart. */
#define FIRST_BEYOND(array, place) FIRST_INDEX(at_, (array).count, (array).items[at_].end > (place))

#define ARRAY_FREE(array) (free((array).items), memset(&(array), 0, sizeof(array)))

/* Negative, zero or positive, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Defines one for qsort. In the expression, `a` and `b` point at the two items. */
#define ORDER(name, type, ...)                           \
    static int name(const void *left, const void *right) \
    {                                                    \
        const __typeof__(type) *a = left, *b = right;    \
        return __VA_ARGS__;                              \
    }

__attribute__((returns_nonnull)) static inline void *array_grow(void *items, size_t *capacity,
                                                                size_t wanted, size_t size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(MAX(wanted, *capacity * 2), 8);
    return xrealloc(items, *capacity, size);
}

__attribute__((returns_nonnull)) static inline void *
array_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t size)
{
    items = array_grow(items, capacity, wanted, size);
    if (wanted > *count) {
        memset((char *)items + *count * size, 0, (wanted - *count) * size);
        *count = wanted;
    }
    return items;
}

#endif
