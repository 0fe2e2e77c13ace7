#include "cli/messages.h"

#include "base/array.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "cli/commands.h"
#include "report/text/terminal.h"

#include <unistd.h>

enum { LONGEST_WORD = 64 };

void print_message(enum tone tone, const char *format, ...)
{
    const struct terminal terminal = terminal_of(STDERR_FILENO);
    const char *const colours[] = {"", terminal.yellow, terminal.red};
    char *raw = FORMATTED(format);
    struct buffer line = {0};

    buffer_printf(&line, "%svigil:%s%s ", colours[tone], tone == TONE_WARNING ? " warning:" : "",
                  terminal.reset);
    text_add_terminal(&line, raw);
    buffer_add_byte(&line, '\n');
    write_fully(STDERR_FILENO, line.bytes, line.size);
    free(raw);
    buffer_free(&line);
}

/* How many insertions, deletions, changes and swaps turn one word into the other. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};

    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);

            if (i && j)
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                           cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
    const char *typed = suggestion->typed;
    const size_t typed_length = strcspn(typed, "="), known_length = strlen(known);

    if (!typed_length || typed_length > LONGEST_WORD || known_length > LONGEST_WORD)
        return;

    const size_t distance = strncmp(typed, known, MIN(typed_length, known_length)) == 0
                                ? 1
                                : edit_distance(typed, typed_length, known, known_length);

    if (distance <= 1U + (typed_length > 4) &&
        (!suggestion->best || distance < suggestion->distance))
        *suggestion = (struct suggestion){typed, known, distance};
}
