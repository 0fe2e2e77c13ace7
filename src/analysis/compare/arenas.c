#include "analysis/compare/arenas.h"

#include "base/text/units.h"
#include "profile/filter.h"
#include "profile/hotspots.h"
#include "recording/record.h"

#include <math.h>

#define LUCKY_DEVIATIONS 2.5
/* A change is not the arenas' if it is over this many times theirs. */
#define EXPLAINED 2

struct luck {
    double change, variance;
};

struct lucks {
    struct luck own, self, total;
};

static bool is_arena(const struct profile *profile, const struct sample *sample, void *largest)
{
    const struct label *label = sample_label(profile, sample, ARENA_LABEL);

    if (label)
        *(double *)largest =
            fmax(*(double *)largest, strtod(profile_text(profile, label->text), NULL));
    return label;
}

static void add_luck(struct luck *luck, bool after, int64_t amount, int64_t whole, double each)
{
    luck->change += (after ? 1 : -1) * (double)amount;
    luck->variance += fmax(each * (double)amount * (1 - (double)amount / (double)whole), 0);
}

static void add_side(const struct diff *diff, const struct diff_side sides[2], bool after,
                     struct lucks *lucks)
{
    double size = 0;
    struct diff_side part = sides[after];
    struct profile *arenas = profile_filter(part.profile, is_arena, &size);

    part.profile = arenas;

    struct profile *renamed = diff_rename(sides, after, &part);
    const double each = unit_bytes(diff->unit) ? size / (double)unit_bytes(diff->unit) : 1;
    struct hotspots found;

    hotspots_find_own(renamed, part.column, HOTSPOT_FUNCTIONS, &found);
    ARRAY_EACH (row, found.rows) {
        struct lucks *its =
            &lucks[profile_find_string(diff->after, profile_text(renamed, row->name))];

        add_luck(&its->own, after, row->own, found.total, each);
        add_luck(&its->self, after, row->self, found.total, each);
        add_luck(&its->total, after, row->total, found.total, each);
    }
    hotspots_free(&found);
    profile_free(renamed);
    profile_free(arenas);
}

static void allow_for(struct change *change, struct luck luck)
{
    change->least_noise =
        fmin(LUCKY_DEVIATIONS * sqrt(luck.variance), EXPLAINED * fabs(luck.change));
    change->noise = fmax(change->noise, change->least_noise);
}

void diff_allow_for_arenas(struct diff *diff, const struct diff_side sides[2])
{
    struct lucks *lucks = xcalloc(profile_string_count(diff->after), sizeof *lucks);

    for (int after = 0; after < 2; after++)
        if (profile_find_string(sides[after].profile, ARENA_LABEL))
            add_side(diff, sides, after, lucks);
    for (size_t name = 0; name < diff->rows.count; name++) {
        allow_for(&diff->rows.items[name].own, lucks[name].own);
        allow_for(&diff->rows.items[name].self, lucks[name].self);
        allow_for(&diff->rows.items[name].total, lucks[name].total);
    }
    free(lucks);
}
