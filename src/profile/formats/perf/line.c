#include "profile/formats/perf/line.h"

#include "base/array.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"

enum { LONGEST_COMMAND = 64 };

bool span_is(struct span span, const char *text)
{
    return strlen(text) == (size_t)span_length(span) && memcmp(span.start, text, strlen(text)) == 0;
}

static struct span trimmed(const char *start, const char *end)
{
    while (start < end && isblank((unsigned char)*start))
        start++;
    while (end > start && isblank((unsigned char)end[-1]))
        end--;
    return (struct span){start, end};
}

struct span span_next_line(const char **text)
{
    const char *start = *text, *end = strchrnul(start, '\n');

    *text = end + !!*end;
    return trimmed(start, end);
}

static struct span take_word(struct span *rest)
{
    struct span word = {rest->start, rest->start};

    while (word.end < rest->end && !isblank((unsigned char)*word.end))
        word.end++;
    *rest = trimmed(word.end, rest->end);
    return word;
}

/* Whether it is one or more of `characters`, and then `suffix`. */
static bool is_made_of(struct span word, const char *characters, const char *suffix)
{
    const char *end = MIN(word.start + strspn(word.start, characters), word.end);

    return end > word.start && span_is((struct span){end, word.end}, suffix);
}

static const char *last_in(struct span span, char character)
{
    return memrchr(span.start, character, (size_t)span_length(span));
}

/* cpu_core/cycles:P/ and cycles:u are both cycles, but sched:sched_switch stays whole. */
static struct span plain_event(struct span event)
{
    const char *slash = last_in(event, '/');
    const char *opening = slash ? last_in((struct span){event.start, slash}, '/') : NULL;

    if (opening && opening + 1 < slash) {
        const char *comma = memchr(opening, ',', (size_t)(slash - opening));

        event = (struct span){opening + 1, comma && comma > opening + 1 ? comma : slash};
    }

    const char *colon = last_in(event, ':');

    if (colon && colon > event.start &&
        is_made_of((struct span){colon + 1, event.end}, "ukhIGHpPSDWeb", ""))
        event.end = colon;
    return event;
}

/* Takes what follows the thread's id. */
static bool take_fields(struct span rest, struct perf_heading *heading)
{
    struct span after = rest, word = take_word(&after);

    heading->time = -1;
    heading->period = -1;
    heading->event = (struct span){rest.start, rest.start};
    if (span_length(word) && *word.start == '[' &&
        is_made_of((struct span){word.start + 1, word.end}, "-" DIGITS, "]")) {
        rest = after;
        word = take_word(&after);
    }
    if (is_made_of(word, DIGITS ".", ":") && last_in(word, '.')) {
        heading->time = strtod(word.start, NULL);
        rest = after;
        word = take_word(&after);
    }
    if (is_made_of(word, DIGITS, "")) {
        heading->period = strtoll(word.start, NULL, 10);
        rest = after;
        word = take_word(&after);
    }
    if (span_length(word) > 1 && word.end[-1] == ':' && !is_made_of(word, DIGITS ".", ":")) {
        heading->event = plain_event((struct span){word.start, word.end - 1});
        rest = after;
    }
    heading->rest = rest;
    return heading->time >= 0 || span_length(heading->event) ||
           (!span_length(rest) && heading->period < 0);
}

bool perf_parse_heading(struct span line, struct perf_heading *heading)
{
    struct span rest = line;

    for (take_word(&rest); span_length(rest) && rest.start - line.start < LONGEST_COMMAND;) {
        const struct span ids = take_word(&rest);
        const char *slash = last_in(ids, '/');

        if (!is_made_of(ids, DIGITS "-/", "") || !take_fields(rest, heading))
            continue;
        heading->command = trimmed(line.start, ids.start);
        heading->pid = slash ? strtoll(ids.start, NULL, 10) : -1;
        heading->tid = strtoll(slash ? slash + 1 : ids.start, NULL, 10);
        return true;
    }
    return false;
}

/* Takes " (MODULE)" from the end, but not the parameters of a C++ or Java name. */
static void take_module(struct span *rest, struct perf_frame *frame)
{
    const char *at = rest->end;
    int depth = 0;

    while (at > rest->start && (depth += (at[-1] == ')') - (at[-1] == '(')) > 0)
        at--;
    if (at == rest->end || at == rest->start || (--at > rest->start && at[-1] != ' '))
        return;

    const struct span inside = {at + 1, rest->end - 1};

    if (span_is(inside, "inlined"))
        frame->is_inlined = true;
    else if (*inside.start == '[' || last_in(inside, '/') || last_in(inside, '.'))
        frame->module = inside;
    else
        return;
    *rest = trimmed(rest->start, at);
}

bool perf_parse_frame(struct span line, struct perf_frame *frame)
{
    const struct span address = take_word(&line), none = {line.start, line.start};

    if (!is_made_of(address, HEX, ""))
        return false;
    *frame = (struct perf_frame){strtoull(address.start, NULL, 16), none, none, none};
    take_module(&line, frame);

    const char *plus = last_in(line, '+');

    if (plus && line.end - plus > 3 && plus[1] == '0' && plus[2] == 'x' &&
        is_made_of((struct span){plus + 3, line.end}, HEX, ""))
        line.end = plus;
    if (!span_is(line, "[unknown]"))
        frame->symbol = line;
    if (span_is(frame->module, "[unknown]"))
        frame->module = none;
    return true;
}

bool perf_parse_source(struct span line, struct perf_frame *frame)
{
    take_module(&line, frame);

    const char *colon = last_in(line, ':');

    /* Where it has no line, perf prints MODULE[ADDRESS]. */
    if (!colon || !is_made_of((struct span){colon + 1, line.end}, DIGITS, ""))
        return span_length(line) && line.end[-1] == ']';
    frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    if (frame->line)
        frame->file = (struct span){line.start, colon};
    return true;
}
