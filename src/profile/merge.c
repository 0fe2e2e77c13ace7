#include "profile/merge.h"

#include "base/text/units.h"
#include "profile/copy.h"
#include "profile/origin.h"

enum { MOST_COMMENTS = 100 };

/* A sample type that both have. */
struct column {
    size_t in_sum, in_profile;
    int64_t sum_factor, profile_factor;
};

bool units_agree(const char *a, const char *b, int64_t *a_factor, int64_t *b_factor)
{
    int64_t (*size_of)(const char *) = unit_nanoseconds(a) ? unit_nanoseconds : unit_bytes;
    const int64_t a_size = size_of(a), b_size = size_of(b);

    *a_factor = *b_factor = 1;
    if (!a_size || !b_size)
        return strcmp(a, b) == 0;
    *a_factor = MAX(a_size / b_size, 1);
    *b_factor = MAX(b_size / a_size, 1);
    return true;
}

int64_t scale_value(int64_t value, int64_t factor)
{
    return __builtin_mul_overflow(value, factor, &value) ? INT64_MAX : value;
}

static const char *default_type(const struct profile *profile)
{
    return profile_text(profile, profile->types[profile_default_column(profile)].type);
}

/* Returns how many there are, or 0 if a default is not among them. */
static size_t match_columns(const struct profile *sum, const struct profile *profile,
                            struct column *columns)
{
    bool sum_default = false, profile_default = false;
    size_t count = 0;

    for (size_t i = 0; i < sum->type_count; i++) {
        const int found = profile_find_column(profile, profile_text(sum, sum->types[i].type));
        struct column *column = &columns[count];

        *column = (struct column){i, (size_t)found};
        if (found < 0 || !units_agree(profile_text(sum, sum->types[i].unit),
                                      profile_text(profile, profile->types[found].unit),
                                      &column->sum_factor, &column->profile_factor))
            continue;
        sum_default |= i == profile_default_column(sum);
        profile_default |= column->in_profile == profile_default_column(profile);
        count++;
    }
    return sum_default && profile_default ? count : 0;
}

static void reshape_sum(struct profile *sum, const struct profile *profile,
                        const struct column *columns, size_t count)
{
    bool changed = count < sum->type_count;

    for (size_t i = 0; i < count; i++) {
        sum->types[i] = sum->types[columns[i].in_sum];
        if (columns[i].sum_factor == 1)
            continue;
        sum->types[i].unit =
            profile_string(sum, profile_text(profile, profile->types[columns[i].in_profile].unit));
        changed = true;
    }
    sum->type_count = count;
    if (changed)
        ARRAY_EACH (sample, sum->samples)
            for (size_t i = 0; i < count; i++)
                sample->values[i] =
                    scale_value(sample->values[columns[i].in_sum], columns[i].sum_factor);
}

static void add_header(struct profile *sum, const struct profile *profile)
{
    int64_t sum_factor, factor;

    if (units_agree(profile_text(sum, sum->period_type.unit),
                    profile_text(profile, profile->period_type.unit), &sum_factor, &factor))
        sum->period = MAX(sum->period, scale_value(profile->period, factor) / sum_factor);
    if (profile->time && (!sum->time || profile->time < sum->time))
        sum->time = profile->time;
    if (__builtin_add_overflow(sum->duration, profile->duration, &sum->duration))
        sum->duration = INT64_MAX;
    for (size_t i = 0; i < profile->comments.count && sum->comments.count < MOST_COMMENTS; i++) {
        const char *text = profile_text(profile, profile->comments.items[i]);
        const string_id id = profile_string(sum, text);
        bool known = is_origin_comment(text);

        ARRAY_EACH (comment, sum->comments)
            known |= *comment == id;
        if (!known)
            ARRAY_PUSH(sum->comments, id);
    }
    origin_copy_notes(sum, profile);
}

static bool is_dropped(const struct merge *merge, const char *key)
{
    for (size_t i = 0; i < merge->dropped_count; i++)
        if (strcmp(key, merge->dropped_labels[i]) == 0)
            return true;
    return false;
}

static void add_samples(const struct merge *merge, const struct profile *profile,
                        const struct column *columns)
{
    struct profile_copier copier = {profile, merge->sum};
    ARRAY(struct label) labels = {0};
    int64_t values[PROFILE_MAX_TYPES];

    ARRAY_EACH (sample, profile->samples) {
        labels.count = 0;
        for (uint32_t i = 0; i < sample->label_count; i++)
            if (!is_dropped(merge, profile_text(profile, sample->labels[i].key)))
                ARRAY_PUSH(labels, sample->labels[i]);
        for (size_t i = 0; i < merge->sum->type_count; i++)
            values[i] =
                scale_value(sample->values[columns[i].in_profile], columns[i].profile_factor);
        copy_sample(&copier, &(struct sample){sample->stack, labels.items, values, sample->depth,
                                              (uint32_t)labels.count});
    }
    ARRAY_FREE(labels);
    copier_free(&copier);
}

bool merge_add(struct merge *merge, const struct profile *profile, struct error *error)
{
    struct column columns[PROFILE_MAX_TYPES] = {0};

    if (!merge->sum) {
        merge->sum = profile_empty_like(profile);
        for (size_t i = 0; i < profile->type_count; i++)
            columns[i] = (struct column){i, i, 1, 1};
    } else {
        const size_t count = match_columns(merge->sum, profile, columns);

        if (!count)
            return FAIL(error,
                        "it measures %s and the files before it %s; merge one kind at a time",
                        default_type(profile), default_type(merge->sum));
        merge->lost_types |= count < MAX(merge->sum->type_count, profile->type_count);
        reshape_sum(merge->sum, profile, columns, count);
        add_header(merge->sum, profile);
        if (merge->counts_runs)
            origin_set_runs(merge->sum, origin_runs(merge->sum) + origin_runs(profile));
    }
    add_samples(merge, profile, columns);
    return true;
}
