/* Names first: a rebuild renumbers compilers' clones and moves unnamed code, so neither is used.
 *
 * Then noise. A value that rests on n hits has a variance, counted in hits, of
 *
 *     n (1 - share) + 1   for a clock, whose total is measured, so only the split is chance;
 *     n (1 - share)       for a heap whose total is measured, plus that measurement's error;
 *     n                   for a heap whose total is an estimate too;
 *     0                   for what is not sampled.
 *
 * What is live in a collected heap also swings by a factor of two, with the collector's timing.
 *
 * A change is noise if it is within three standard deviations of the difference. That covers the
 * sampling, and not how much the program itself varies from run to run; given several runs,
 * analysis/compare measures that and replaces the noise. */
#include "analysis/compare/diff.h"

#include "analysis/compare/arenas.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/hotspots.h"
#include "profile/load/namesakes.h"
#include "profile/merge.h"
#include "profile/origin.h"
#include "profile/regroup.h"

#include <math.h>

enum { DEVIATIONS = 3, MOST_PERIODS_A_HIT = 4, RUST_HASH_DIGITS = 16 };
#define GARBAGE_SPREAD (1.0 / 6) /* a deviation that puts a factor of two just within the noise */

struct pairing {
    const struct profile *other;
    bool is_after;
    const char *program, *after_program;
    struct intern_table unpaired;
};

static size_t stable_length(const char *name)
{
    static const char *const suffixes[] = {" [clone ", ".isra.",     ".constprop.", ".part.",
                                           ".llvm.",   ".lto_priv.", ".__uniq."};
    const size_t hash = strlen("::h") + RUST_HASH_DIGITS;
    size_t length = strlen(name);

    if (text_ends_with(name, ".cold"))
        length -= strlen(".cold");
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        const char *found = strstr(name, suffixes[i]);

        if (found && (!i || strspn(found + strlen(suffixes[i]), "0123456789")))
            length = MIN(length, (size_t)(found - name));
    }
    if (length > hash && text_starts_with(name + length - hash, "::h") &&
        strspn(name + length - RUST_HASH_DIGITS, "0123456789abcdef") >= RUST_HASH_DIGITS)
        length -= hash;
    return length;
}

/* The mapping of `other` that holds the same build, or PROFILE_NO_MAPPING. */
static uint32_t same_build(const struct profile *profile, uint32_t mapping,
                           const struct profile *other)
{
    const char *build_id = profile_text(profile, profile->mappings.items[mapping].build_id);

    for (uint32_t i = 0; i < other->mappings.count; i++)
        if (strcmp(build_id, profile_text(other, other->mappings.items[i].build_id)) == 0 &&
            (*build_id || strcmp(module_name(profile, mapping), module_name(other, i)) == 0))
            return i;
    return PROFILE_NO_MAPPING;
}

static void stable_name(const struct profile *profile, const struct location *location,
                        const struct function *function, struct buffer *out, void *context)
{
    const struct pairing *pairing = context;
    const char *name = profile_text(profile, function->name);
    const char *module = module_name(profile, location->mapping);

    if (!*module || !text_starts_with(name, module) ||
        !text_starts_with(name + strlen(module), "+0x")) {
        const size_t unmarked = name_unmarked_length(name);

        buffer_add(out, name,
                   MIN(stable_length(name),
                       intern_find(&pairing->unpaired, name, unmarked, &(uint32_t){0}) ? unmarked
                                                                                       : SIZE_MAX));
        return;
    }

    const uint32_t twin = same_build(profile, location->mapping, pairing->other);

    if (twin != PROFILE_NO_MAPPING)
        buffer_printf(out, "%s%s", pairing->is_after ? module : module_name(pairing->other, twin),
                      name + strlen(module));
    else if (strcmp(module, pairing->program) == 0 && *pairing->after_program)
        buffer_printf(out, "%s (unnamed code)", pairing->after_program);
    else
        buffer_printf(out, "%s (unnamed code)", module);
}

static struct evidence evidence_for(const struct diff_side *side, int64_t factor)
{
    const struct profile *profile = side->profile;
    const char *type = profile_text(profile, profile->types[side->column].type);
    const char *period_unit = profile_text(profile, profile->period_type.unit);
    const int samples = profile_find_column(profile, "samples");
    const double whole = (double)side->whole * (double)factor;

    if (unit_bytes(period_unit)) {
        const bool is_allocated = text_starts_with(type, "alloc_");
        const char *space = is_allocated ? "alloc_space" : "inuse_space";
        const enum origin_note note = is_allocated ? ORIGIN_COUNTED_ALLOCATED : ORIGIN_COUNTED_LIVE;

        return (struct evidence){
            profile->period > 1 ? profile_find_column(profile, space) : -1, (double)profile->period,
            whole, .has_garbage = !is_allocated && origin_note(profile, ORIGIN_COLLECTED, 0),
            .precision = origin_precision(profile, note)};
    }
    /* Time that the kernel accounted for, but that no sample saw, adds no noise. */
    const int64_t unit = unit_nanoseconds(profile_text(profile, profile->types[side->column].unit));
    const double period = (double)profile->period * (double)unit_nanoseconds(period_unit);
    const double largest = unit ? MOST_PERIODS_A_HIT * period * (double)factor / (double)unit : 0;

    return (struct evidence){samples, 1, whole, largest, .is_clock = true};
}

static double sampling_variance(const struct evidence *evidence, int64_t value, double support)
{
    const double hits = fabs(support) / evidence->per_hit;

    if (evidence->column < 0)
        return 0;
    /* What no hit saw, such as a thread's last stretch, is still uncertain by one period. */
    if (hits == 0)
        return pow(evidence->largest_hit / MOST_PERIODS_A_HIT, 2);

    const double mean = fabs((double)value) / hits;
    const double hit = evidence->largest_hit ? MIN(mean, evidence->largest_hit) : mean;
    const double share = evidence->whole > 0 ? MIN(fabs((double)value) / evidence->whole, 1) : 0;

    if (evidence->precision > 0)
        return hit * hit * hits * (1 - share) + pow(evidence->precision * (double)value, 2);
    return hit * hit * (evidence->is_clock ? hits * (1 - share) + 1 : hits);
}

static double variance(const struct evidence *evidence, int64_t value, double support)
{
    return sampling_variance(evidence, value, support) +
           (evidence->has_garbage ? pow(GARBAGE_SPREAD * (double)value, 2) : 0);
}

static void add_value(struct change *change, bool after, int64_t value, double its_variance)
{
    *(after ? &change->after : &change->before) = value;
    change->noise = hypot(change->noise, DEVIATIONS * sqrt(its_variance));
}

/* Rows are indexed by the names' strings in `diff->after`. */
static void add_side(struct diff *diff, const struct diff_side *side, int64_t factor, bool after)
{
    struct profile *profile = after ? diff->after : diff->before;
    struct evidence evidence = evidence_for(side, factor);
    struct hotspot *support = xcalloc(profile_string_count(profile), sizeof *support);
    struct hotspots values, hits = {0};

    if (evidence.column == (int)side->column)
        evidence.per_hit /= (double)MAX(side->runs, 1);
    hotspots_find_own(profile, side->column, HOTSPOT_FUNCTIONS, &values);
    if (evidence.column >= 0)
        hotspots_find_own(profile, (size_t)evidence.column, HOTSPOT_FUNCTIONS, &hits);
    ARRAY_EACH (hit, hits.rows)
        support[hit->name] = *hit;
    add_value(&diff->total, after, values.total,
              variance(&evidence, values.total, (double)hits.total));
    diff->evidence[after] = evidence;
    diff->evidence[after].per_value = values.total ? (double)hits.total / (double)values.total : 0;
    ARRAY_EACH (value, values.rows) {
        const string_id name = profile_string(diff->after, profile_text(profile, value->name));
        const struct hotspot *hit = &support[value->name];
        struct diff_row *row = ARRAY_AT(diff->rows, name);

        row->name = profile_text(diff->after, name);
        row->is_own |= value->is_own;
        add_value(&row->own, after, value->own, variance(&evidence, value->own, (double)hit->own));
        add_value(&row->self, after, value->self,
                  variance(&evidence, value->self, (double)hit->self));
        add_value(&row->total, after, value->total,
                  variance(&evidence, value->total, (double)hit->total));
    }
    hotspots_free(&values);
    hotspots_free(&hits);
    free(support);
}

static const char *unit_of(const struct diff_side *side)
{
    return profile_text(side->profile, side->profile->types[side->column].unit);
}

static const char *program_of(const struct diff_side *side)
{
    return module_name(side->profile, origin_program(side->profile, side->column));
}

struct profile *diff_rename(const struct diff_side sides[2], bool after,
                            const struct diff_side *part)
{
    struct pairing pairing = {sides[!after].profile, after, program_of(&sides[after]),
                              program_of(&sides[1])};

    namesakes_find_unpaired(sides[0].profile, sides[1].profile, &pairing.unpaired);

    struct profile *profile = rename_frames(part->profile, stable_name, &pairing, true);
    const int64_t runs = (int64_t)MAX(part->runs, 1);
    int64_t factors[2], rest = runs / 2;

    intern_free(&pairing.unpaired);
    units_agree(unit_of(&sides[0]), unit_of(&sides[1]), &factors[0], &factors[1]);
    profile->types[part->column].unit = profile_string(profile, unit_of(&sides[factors[0] > 1]));
    /* What a division leaves goes to the next sample, so that the total stays right. */
    ARRAY_EACH (sample, profile->samples) {
        const __int128_t value =
            (__int128_t)scale_value(sample->values[part->column], factors[after]) + rest;

        sample->values[part->column] = (int64_t)(value / runs);
        rest = (int64_t)(value % runs);
    }
    return profile;
}

bool diff_profiles(const struct diff_side *before, const struct diff_side *after, struct diff *diff,
                   struct error *error)
{
    const struct diff_side sides[2] = {*before, *after};
    int64_t old_factor, new_factor;

    *diff = (struct diff){.before_column = before->column, .after_column = after->column};
    if (!units_agree(unit_of(before), unit_of(after), &old_factor, &new_factor))
        return FAIL(error, "one profile is in %s and the other in %s", unit_of(before),
                    unit_of(after));

    const char *unit = unit_of(&sides[old_factor > 1]);

    diff->before = diff_rename(sides, false, before);
    diff->after = diff_rename(sides, true, after);
    diff->unit = profile_text(diff->after, profile_string(diff->after, unit));
    diff->program = profile_text(diff->after, profile_string(diff->after, program_of(after)));
    if (!profile_sums_fit(diff->before) || !profile_sums_fit(diff->after)) {
        diff_free(diff);
        return FAIL(error, "the values add up to over 2^62 %s", unit);
    }
    add_side(diff, before, old_factor, false);
    add_side(diff, after, new_factor, true);
    diff_allow_for_arenas(diff, sides);
    ARRAY_KEEP(row, diff->rows, row->name);
    return true;
}

bool change_is_real(const struct change *change)
{
    return fabs((double)(change->after - change->before)) > change->noise;
}

bool diff_is_real(const struct diff *diff, int64_t before, int64_t after)
{
    struct change change = {0};

    for (int side = 0; side < 2; side++) {
        const struct evidence *evidence = &diff->evidence[side];
        const int64_t value = side ? after : before;

        add_value(&change, side, value,
                  variance(evidence, value, (double)value * evidence->per_value));
    }
    return change_is_real(&change);
}

double diff_resolution(const struct diff *diff)
{
    return MAX(diff->evidence[0].largest_hit, diff->evidence[1].largest_hit) / MOST_PERIODS_A_HIT;
}

void diff_trust_rows(struct diff *diff)
{
    diff->has_changed = xcalloc(profile_string_count(diff->after), sizeof *diff->has_changed);
    ARRAY_EACH (row, diff->rows)
        diff->has_changed[profile_find_string(diff->after, row->name)] =
            change_is_real(&row->own) || change_is_real(&row->self) || change_is_real(&row->total);
}

bool diff_part_is_real(const struct diff *diff, const char *function, int64_t before, int64_t after)
{
    if (!diff->has_changed)
        return diff_is_real(diff, before, after);

    const string_id name = profile_find_string(diff->after, function);

    if (!name)
        return change_is_real(&diff->total);
    /* A heap's period is only the longest that its sampling may have adapted to. */
    return diff->has_changed[name] &&
           (!diff->evidence[1].is_clock || diff_is_real(diff, before, after));
}

bool change_exceeds(const struct change *change, double fraction)
{
    return change_is_real(change) &&
           (double)(change->after - change->before) > fraction * fabs((double)change->before);
}

void diff_include_system(struct diff *diff)
{
    ARRAY_EACH (row, diff->rows) {
        row->own = row->self;
        row->is_own = true;
    }
    diff->has_system = true;
}

static int by_size(const struct change *a, const struct change *b)
{
    if (change_is_real(a) != change_is_real(b))
        return change_is_real(a) ? -1 : 1;
    return COMPARE(llabs(b->after - b->before), llabs(a->after - a->before));
}

static int by_change(const void *left, const void *right, void *by_total)
{
    const struct diff_row *a = left, *b = right;
    const int own = by_size(&a->own, &b->own), total = by_size(&a->total, &b->total);
    const int second = *(bool *)by_total ? own : total;
    int first = *(bool *)by_total ? total : own;

    /* System code has no own, but a real change in it says more than noise does. */
    if (!*(bool *)by_total && !change_is_real(&a->own) && !change_is_real(&b->own) &&
        (change_is_real(&a->self) || change_is_real(&b->self)))
        first = by_size(&a->self, &b->self);
    return first ? first : second ? second : strcmp(a->name, b->name);
}

void diff_sort(struct diff *diff, bool by_total)
{
    if (diff->rows.count)
        qsort_r(diff->rows.items, diff->rows.count, sizeof *diff->rows.items, by_change, &by_total);
}

void diff_free(struct diff *diff)
{
    ARRAY_FREE(diff->rows);
    free(diff->has_changed);
    profile_free(diff->before);
    profile_free(diff->after);
    *diff = (struct diff){0};
}
