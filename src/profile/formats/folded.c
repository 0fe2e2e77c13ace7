/* The lines are surveyed before any is added, since two things depend on all of them: whether the
 * counts have fractions, and whether a second number is a count or the end of a name. */
#include "profile/formats/folded.h"

#include "base/intern.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/formats/limits.h"
#include "profile/formats/plain_text.h"

#include <inttypes.h>
#include <math.h>

enum { PARTS_OF_A_SAMPLE = 1000 };

#define LARGEST_COUNT 0x1p62L
#define NOT_FOLDED NOT_A_PROFILE "; line %zu, '%.60s', is not like 'main;work 42'"

struct row {
    char *stack;
    size_t length, line;
    long double count; /* holds any 64-bit count exactly */
};

struct survey {
    ARRAY(struct row) rows;
    size_t stacks; /* rows of several frames */
    size_t skipped, first_skipped;
    const char *example; /* of a skipped line */
    bool cut;
};

enum ending { ENDS_IN_TEXT, ENDS_IN_COUNT, ENDS_IN_BAD_NUMBER };

/* On finding a count, shortens the row to what comes before it. */
static enum ending take_count(struct row *row)
{
    const char *end = row->stack + row->length, *field = end;
    char *parsed;

    while (field > row->stack && field[-1] != ' ' && field[-1] != '\t')
        field--;
    if (field == row->stack || field + strspn(field, "0123456789+-.,'eE") != end ||
        field + strcspn(field, "0123456789") >= end)
        return ENDS_IN_TEXT;
    row->count = strtold(field, &parsed);
    if (parsed != end || row->count < 0 || row->count >= LARGEST_COUNT)
        return parsed == field ? ENDS_IN_TEXT : ENDS_IN_BAD_NUMBER;
    while (field > row->stack && (field[-1] == ' ' || field[-1] == '\t'))
        field--;
    row->length = (size_t)(field - row->stack);
    return ENDS_IN_COUNT;
}

static bool is_comment(const char *line)
{
    return !*line || *line == '#' || text_starts_with(line, "//");
}

/* Reports line up their columns, and logs put a number after a colon or an equals sign. */
static bool is_table_row(const struct row *row)
{
    return memchr(row->stack, '\t', row->length) || memmem(row->stack, row->length, "  ", 2) ||
           (row->length > 1 && strchr(":,", row->stack[row->length - 1])) ||
           (row->length > 1 && memcmp(row->stack + row->length - 2, " =", 2) == 0);
}

static bool refuse_count(const struct row *row, struct error *error)
{
    const char *field = row->stack + row->length;

    while (field > row->stack && field[-1] != ' ' && field[-1] != '\t')
        field--;
    return FAIL(error, "line %zu: the count '%.40s' %s", row->line, field,
                row->count < 0                ? "is negative; `vigil diff` compares two profiles"
                : row->count >= LARGEST_COUNT ? "is absurd: the limit is 2^62"
                                              : "is ambiguous; write it as 1234 or 1234.5");
}

static bool survey_lines(struct survey *survey, char *text, struct error *error)
{
    size_t number = 0;

    for (char *line; (line = next_line(&text));) {
        struct row row = {line, strlen(line), ++number};

        if (is_comment(line))
            continue;

        const enum ending ending = take_count(&row);

        /* A title may end in a date. A stack is known by its semicolons. */
        if (ending == ENDS_IN_BAD_NUMBER &&
            (strchr(line, ';') || !strchr(line, ' ') || strchr(line, ' ') == strrchr(line, ' ')))
            return refuse_count(&row, error);
        if (ending == ENDS_IN_COUNT) {
            survey->stacks += !!strchr(line, ';');
            ARRAY_PUSH(survey->rows, row);
        } else if (!survey->skipped++) {
            survey->first_skipped = number;
            survey->example = line;
            survey->cut = !text && strchr(line, ';');
        }
        if (survey->rows.count > LIMIT_TABLE_ENTRIES)
            return FAIL(error, "it is over the limit of 16 million lines");
    }
    if (!survey->rows.count && !survey->skipped)
        return FAIL(error, "it has only comments and blank lines");
    /* Almost any text has lines that end in a number. Only stacks excuse other lines. */
    if (!survey->rows.count || survey->skipped > 2 * survey->stacks + survey->cut)
        return FAIL(error, NOT_FOLDED, survey->first_skipped, survey->example);
    ARRAY_EACH (row, survey->rows)
        if (!survey->stacks && is_table_row(row))
            return FAIL(error, NOT_FOLDED, row->line, row->stack);
    return true;
}

/* Inlined and JIT frames are marked for colouring only: they are the same functions. */
static uint32_t frame_named(struct profile *profile, struct map *known, const char *name,
                            const char *end)
{
    if (end - name > 4 && (memcmp(end - 4, "_[i]", 4) == 0 || memcmp(end - 4, "_[j]", 4) == 0))
        end -= 4;

    const string_id id = profile_string_sized(profile, name, (size_t)(end - name));

    if (!map_get(known, id))
        map_put(known, id, 1 + profile_add_named_location(profile, profile_text(profile, id)));
    return (uint32_t)map_get(known, id) - 1;
}

/* `stack` has room for LIMIT_DEPTH frames. False if there are more. */
static bool add_row(struct profile *profile, struct map *known, uint32_t *stack,
                    const struct row *row, int64_t *values)
{
    uint32_t depth = 0;

    for (const char *end = row->stack + row->length; end > row->stack;) {
        const char *separator = memrchr(row->stack, ';', (size_t)(end - row->stack));
        const char *name = separator ? separator + 1 : row->stack;

        name += strspn(name, " \t");
        while (end > name && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
        if (name < end && depth == LIMIT_DEPTH)
            return false;
        if (name < end)
            stack[depth++] = frame_named(profile, known, name, end);
        end = separator ? separator : row->stack;
    }
    profile_add_sample(profile, &(struct sample){stack, .values = values, .depth = depth});
    return true;
}

static bool add_rows(struct profile *profile, const struct survey *survey, struct file_notes *notes,
                     struct error *error)
{
    bool fractions = false, pairs = survey->rows.count > 1, done = true;

    ARRAY_EACH (row, survey->rows) {
        struct row shorter = *row;

        fractions |= row->count != floorl(row->count);
        pairs = pairs && take_count(&shorter) == ENDS_IN_COUNT;
    }
    if (pairs) {
        profile_add_type(profile, "before", "count");
        notes_warn(notes, "every line ends in two numbers, so the last is shown; --type before "
                          "shows the other");
    }
    profile_add_type(profile, fractions ? "millisamples" : "samples", "count");
    if (fractions)
        notes_warn(notes, "its counts have fractions, so they are given in thousandths");

    const long double scale = fractions ? PARTS_OF_A_SAMPLE : 1;
    uint32_t *stack = xcalloc(LIMIT_DEPTH, sizeof *stack);
    struct map known = {0};

    for (size_t i = 0; done && i < survey->rows.count; i++) {
        struct row row = survey->rows.items[i];
        int64_t values[2] = {0};

        values[pairs] = llroundl(MIN(row.count * scale, LARGEST_COUNT));
        if (pairs && take_count(&row) == ENDS_IN_COUNT)
            values[0] = llroundl(MIN(row.count * scale, LARGEST_COUNT));
        done = add_row(profile, &known, stack, &row, values) ||
               FAIL(error, "line %zu is over the limit of 65,536 frames", row.line);
    }
    map_free(&known);
    free(stack);
    return done;
}

bool folded_read(struct profile *profile, char *text, struct file_notes *notes, struct error *error)
{
    struct survey survey = {0};
    const bool done =
        survey_lines(&survey, text, error) && add_rows(profile, &survey, notes, error);

    if (done && survey.cut)
        notes_warn(notes, "its last line has no count and was skipped; the file may be cut short");
    else if (done && survey.skipped)
        notes_warn(notes, "skipped %s line%s without a count, from line %zu: '%.60s'",
                   format_count((int64_t)survey.skipped).text, survey.skipped == 1 ? "" : "s",
                   survey.first_skipped, survey.example);
    ARRAY_FREE(survey.rows);
    return done;
}

static void add_stack(struct buffer *line, const struct profile *profile, const frame_list *frames)
{
    for (size_t i = frames->count; i--;) {
        const char *name = profile_text(profile, frames->items[i].name);
        size_t at = line->size;

        if (!at && is_comment(name))
            buffer_add_byte(line, '_');
        text_add_terminal(line, name);
        for (; at < line->size; at++)
            if (line->bytes[at] == ';')
                line->bytes[at] = ':';
        if (i)
            buffer_add_byte(line, ';');
    }
    if (!frames->count)
        buffer_add_text(line, "[no stack]");
}

struct total {
    const char *stack;
    int64_t value;
};

ORDER(by_stack, struct total, strcmp(a->stack, b->stack))

size_t folded_write(const struct profile *profile, size_t column, struct buffer *out)
{
    struct intern_table stacks = {0};
    ARRAY(struct total) totals = {0};
    struct buffer line = {0};
    frame_list frames = {0};
    size_t negative = 0;

    ARRAY_EACH (sample, profile->samples) {
        line.size = 0;
        sample_frames(profile, sample, &frames);
        add_stack(&line, profile, &frames);

        const uint32_t id = intern(&stacks, line.bytes, line.size);
        struct total *total = ARRAY_AT(totals, id);

        *total = (struct total){interned_bytes(&stacks, id), total->value + sample->values[column]};
    }
    ARRAY_SORT(totals, by_stack);
    ARRAY_EACH (total, totals) {
        negative += total->value < 0;
        if (total->value > 0)
            buffer_printf(out, "%s %" PRId64 "\n", total->stack, total->value);
    }
    ARRAY_FREE(frames);
    ARRAY_FREE(totals);
    buffer_free(&line);
    intern_free(&stacks);
    return negative;
}
