/* The gap between a total and the sum of its estimates is shared by variance, which is least
 * squares: a block that was sure to be sampled stays as it is. */
#include "profile/load/memory/shares.h"

#include "profile/load/loader.h"

#include <math.h>

/* In standard errors. A sum that has too few samples by chance also has too small an error. */
enum { WIDEST_GAP = 8 };
enum { MOST_ROUNDS = 16 };

struct member {
    struct heap_share *share;
    double value, variance; /* of its bytes, and later of its objects */
};

static int by_group(const void *a, const void *b)
{
    const struct heap_share *left = ((const struct member *)a)->share,
                            *right = ((const struct member *)b)->share;

    return left->group != right->group ? COMPARE(left->group, right->group) : COMPARE(left, right);
}

static int64_t as_amount(double value)
{
    return MIN(llround(fmin(fmax(value, 0), (double)LOADER_LIMIT)), LOADER_LIMIT - 1);
}

static bool can_give(const struct member *member)
{
    return !member->share->is_total && member->value > 0;
}

/* What one cannot give without going below zero falls to the others. */
static void spread(struct member *members, size_t count, double gap)
{
    for (int round = 0; round < MOST_ROUNDS && fabs(gap) >= 0.5; round++) {
        double variance = 0, given = 0;

        for (struct member *member = members; member < members + count; member++)
            variance += can_give(member) ? member->variance : 0;
        for (struct member *member = members; variance > 0 && member < members + count; member++) {
            const double part =
                can_give(member) ? fmax(gap * member->variance / variance, -member->value) : 0;

            member->value += part;
            given += part;
        }
        gap -= given;
    }
}

/* Bytes say little of how many blocks there were: one sample of a tiny block stands for thousands.
 */
static void share_objects(struct member *members, size_t count, double total)
{
    double gap = total;

    for (struct member *member = members; member < members + count; member++) {
        const struct heap_share *share = member->share;

        member->value = (double)share->objects;
        member->variance *= pow(member->value / fmax((double)share->amount.bytes, 1), 2);
        gap -= member->value;
    }
    spread(members, count, gap);
    for (struct member *member = members; member < members + count; member++)
        member->share->objects = as_amount(member->value);
}

static void share_group(struct member *members, size_t count)
{
    double total = 0, sum = 0, variance = 0, rounded_off = 0, objects = 0, total_variance = 0;

    for (struct member *member = members; member < members + count; member++) {
        *(member->share->is_total ? &total : &sum) += member->value;
        *(member->share->is_total ? &total_variance : &variance) += member->variance;
        objects += member->share->is_total ? (double)member->share->objects : 0;
    }

    const double gap = total - sum;
    const bool is_unsampled = gap > WIDEST_GAP * sqrt(variance);
    /* The total says nothing of the sites that had no sample, so one sample's doubt stays. */
    const double pooled = variance + pow(variance / fmax(sum, 1), 2);

    if (!is_unsampled)
        spread(members, count, gap);
    for (struct member *member = members; member < members + count; member++) {
        struct heap_share *share = member->share;

        if (share->is_total)
            member->value = is_unsampled ? member->value * gap / total : 0;

        const double factor =
            share->amount.bytes ? member->value / (double)share->amount.bytes : !share->is_total;
        const double bytes = round(member->value + rounded_off);

        rounded_off += member->value - bytes;
        share->amount.bytes = as_amount(bytes);
        share->objects = as_amount((double)share->objects * factor);
        share->total_variance = member->variance * fmin(total_variance / fmax(variance, 1), 1);
        share->is_shared = !is_unsampled;
        if (share->is_total)
            share->amount.variance = 0;
        else if (!is_unsampled && pooled > 0)
            share->amount.variance *= factor * (1 - share->amount.variance / pooled);
    }
    share_objects(members, count, objects);
}

void heap_share_out(struct heap_share *shares, size_t count)
{
    ARRAY(struct member) members = {0};

    for (struct heap_share *share = shares; share < shares + count; share++)
        if (share->group)
            ARRAY_PUSH(members,
                       (struct member){share, (double)share->amount.bytes, share->amount.variance});
    ARRAY_SORT(members, by_group);
    for (size_t first = 0, end = 1; first < members.count; end++)
        if (end == members.count ||
            members.items[end].share->group != members.items[first].share->group) {
            share_group(members.items + first, end - first);
            first = end;
        }
    ARRAY_FREE(members);
}
