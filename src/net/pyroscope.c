#include "net/pyroscope.h"

#include "profile/copy.h"
#include "profile/formats/pprof.h"
#include "recording/record.h"
#include "runtime/runtime.h"

#define FRAME_OTHER "[other]"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

static void add_only(struct buffer *out, const char *text, const char *allowed)
{
    for (; *text; text++)
        buffer_add_byte(out, strchr(allowed, *text) ? *text : '_');
}

void pyroscope_add_name(struct buffer *out, const char *name)
{
    add_only(out, name, LETTERS "-/");
}

void pyroscope_add_key(struct buffer *out, const char *key)
{
    add_only(out, key, LETTERS);
}

void pyroscope_add_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_printf(out, strchr(LETTERS "-", *text) ? "%c" : "%%%02X", (uint8_t)*text);
}

static bool is_wanted_label(const struct profile *profile, const struct label *label)
{
    static const char *const unwanted[] = {"pid", "tid", "command", "title", "lock", "idle"};
    const char *key = profile_text(profile, label->key);

    for (size_t i = 0; i < COUNT(unwanted); i++)
        if (strcmp(key, unwanted[i]) == 0)
            return false;
    return label->text && !is_task_word(key);
}

static uint32_t fitting_depth(const struct profile *profile, const struct sample *sample)
{
    uint32_t depth = 0;

    for (size_t frames = 0; depth < sample->depth; depth++)
        if ((frames += profile->locations.items[sample->stack[depth]].line_count) >=
            PYROSCOPE_MOST_FRAMES)
            break;
    return depth;
}

static struct profile *with_fewer_labels(const struct profile *profile, size_t label_room)
{
    struct profile_copier copier = {profile, profile_empty_like(profile)};
    struct label labels[PYROSCOPE_MOST_LABELS];

    ARRAY_EACH (sample, profile->samples) {
        uint32_t count = 0;

        for (uint32_t i = 0; i < sample->label_count && count < MIN(label_room, COUNT(labels)); i++)
            if (is_wanted_label(profile, &sample->labels[i]))
                labels[count++] = sample->labels[i];
        copy_sample(&copier,
                    &(struct sample){sample->stack, labels, sample->values, sample->depth, count});
    }
    copier_free(&copier);
    return copier.to;
}

struct ranked {
    double weight;
    const struct sample *sample;
};

ORDER(heaviest_first, struct ranked, COMPARE(b->weight, a->weight) ?: COMPARE(a->sample, b->sample))

/* By the largest share that each has of any column. The caller frees it. */
static struct ranked *rank(const struct profile *profile)
{
    struct ranked *ranks = xcalloc(profile->samples.count + 1, sizeof *ranks);

    for (size_t column = 0; column < profile->type_count; column++) {
        const double total = (double)MAX(profile_total(profile, column), 1);

        for (size_t i = 0; i < profile->samples.count; i++) {
            ranks[i].sample = &profile->samples.items[i];
            ranks[i].weight = MAX(ranks[i].weight, (double)ranks[i].sample->values[column] / total);
        }
    }
    qsort(ranks, profile->samples.count, sizeof *ranks, heaviest_first);
    return ranks;
}

/* Adds to `source` the names and the frame that the fitted sample needs. */
static void copy_fitted(struct profile_copier *copier, struct profile *source,
                        const struct sample *sample)
{
    uint32_t stack[PYROSCOPE_MOST_FRAMES];
    struct label labels[PYROSCOPE_MOST_LABELS];
    uint32_t depth = MIN(fitting_depth(source, sample), PYROSCOPE_MOST_FRAMES - 1);
    struct buffer key = {0};

    memcpy(stack, sample->stack, depth * sizeof *stack);
    if (depth < sample->depth)
        stack[depth++] = profile_add_named_location(source, FRAME_TRUNCATED);
    for (uint32_t i = 0; i < sample->label_count; i++) {
        key.size = 0;
        pyroscope_add_key(&key, profile_text(source, sample->labels[i].key));
        labels[i] =
            (struct label){profile_string(source, buffer_text(&key)), sample->labels[i].text};
    }
    copy_sample(copier,
                &(struct sample){stack, labels, sample->values, depth, sample->label_count});
    buffer_free(&key);
}

static void encode_heaviest(struct profile *source, const struct ranked *ranks, size_t count,
                            struct buffer *out)
{
    const uint32_t other = profile_add_named_location(source, FRAME_OTHER);
    struct profile_copier copier = {source, profile_empty_like(source)};

    for (size_t i = 0; i < source->samples.count; i++)
        if (i < count)
            copy_fitted(&copier, source, ranks[i].sample);
        else
            copy_sample(&copier, &(struct sample){&other, NULL, ranks[i].sample->values, 1});
    pprof_encode(copier.to, out);
    profile_free(copier.to);
    copier_free(&copier);
}

/* A gzip member ends with it. */
static size_t unpacked_size(const struct buffer *gzipped)
{
    const uint8_t *last = (const uint8_t *)gzipped->bytes + gzipped->size - 4;

    return last[0] | last[1] << 8 | last[2] << 16 | (size_t)last[3] << 24;
}

size_t pyroscope_encode(const struct profile *profile, size_t label_room, struct buffer *out)
{
    struct profile *source = with_fewer_labels(profile, label_room);
    struct ranked *ranks = rank(source);
    const size_t start = out->size;

    /* The command line is no business of the server's. */
    source->comments.count = 0;
    for (size_t count = MIN(source->samples.count, PYROSCOPE_MOST_SAMPLES - 1);;
         count = count * 2 / 3) {
        out->size = start;
        encode_heaviest(source, ranks, count, out);
        if (unpacked_size(out) <= PYROSCOPE_MOST_BYTES || !count)
            break;
    }
    free(ranks);
    profile_free(source);
    return unpacked_size(out);
}
