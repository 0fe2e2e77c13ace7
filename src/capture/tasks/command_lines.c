#include "capture/tasks/command_lines.h"

#include "base/text/secrets.h"
#include "wire/messages.h"

#include <unistd.h>

#define GAP "…"
#define SHORTEST_INTERVAL (20 * MILLISECOND)
#define LONGEST_INTERVAL (2 * SECOND)

enum { READS_A_ROUND = 16 };

/* Options go first, from the end, since it is the operands that tell a build's commands apart. */
static void drop_options(const struct buffer *words, size_t limit, struct buffer *out)
{
    const char *end = words->bytes + words->size;
    size_t operands = 0;
    bool is_in_gap = false;

    for (const char *word = words->bytes; word < end; word += strlen(word) + 1)
        operands += *word == '-' ? 0 : strlen(word) + 1 + sizeof GAP;
    for (const char *word = words->bytes; word < end; word += strlen(word) + 1) {
        const bool is_kept = words->size <= limit || *word != '-' ||
                             out->size + strlen(word) + 2 * sizeof GAP + operands <= limit;

        operands -= *word == '-' ? 0 : strlen(word) + 1 + sizeof GAP;
        if (is_kept || !is_in_gap)
            buffer_printf(out, "%s%s", word > words->bytes ? " " : "", is_kept ? word : GAP);
        is_in_gap = !is_kept;
    }
}

static bool is_inside_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

char *command_line_text(struct buffer *arguments, size_t limit)
{
    struct buffer words = {0}, text = {0};

    text_add_masked_cmdline(&words, arguments, '\0');
    buffer_text(&words);
    drop_options(&words, limit, &text);
    buffer_free(&words);
    if (text.size <= limit)
        return buffer_text(&text);

    const char *whole = buffer_text(&text), *head = whole + limit / 2;
    const char *tail = whole + text.size - limit / 2 + sizeof GAP;

    while (head > whole && is_inside_character(*head))
        head--;
    while (is_inside_character(*tail))
        tail++;

    char *cut = xasprintf("%.*s" GAP "%s", (int)(head - whole), whole, tail);

    buffer_free(&text);
    return cut;
}

/* A server adds what it is doing to its title: "postgres: ann shop [local] idle". */
size_t title_lasting_part(const char *title, const char *next)
{
    size_t kept = 0, words = 0;

    for (size_t i = 0;; i++) {
        if ((!title[i] || title[i] == ' ') && (!next[i] || next[i] == ' ')) {
            kept = i;
            words++;
        }
        if (!title[i] || title[i] != next[i])
            return words > 1 ? kept : 0;
    }
}

static void replace(char **kept, char *text)
{
    free(*kept);
    *kept = text;
}

void command_line_set(struct capture *capture, struct process *process, const void *arguments,
                      size_t size)
{
    struct buffer copy = {0};

    buffer_add(&copy, arguments, MIN(size, MESSAGE_MAX_ARGUMENTS));
    replace(&process->line.command, command_line_text(&copy, LONGEST_COMMAND_LINE));
    process->line.next_read = clock_now() + SHORTEST_INTERVAL;
    process_redefine(capture, process);
    buffer_free(&copy);
}

static bool have_same_program(const char *a, const char *b)
{
    return strcspn(a, " ") == strcspn(b, " ") && strncmp(a, b, strcspn(a, " ")) == 0;
}

/* Takes over `text`. A program that blanks out a password keeps its arguments' lengths, or nearly.
 */
static void take_change(struct capture *capture, struct process *process, char *text)
{
    struct command_line *line = &process->line;

    if (!line->title && have_same_program(line->command, text) && line->is_seen_apart) {
        replace(&line->command, text);
    } else {
        const size_t kept = line->title ? title_lasting_part(line->title, text) : 0;

        text[kept ? kept : strnlen(text, LONGEST_TITLE)] = '\0';
        while (*text && text[strlen(text) - 1] == ' ')
            text[strlen(text) - 1] = '\0';
        if (line->title && strcmp(line->title, text) == 0) {
            free(text);
            return;
        }
        replace(&line->title, text);
    }
    process_redefine(capture, process);
}

static void read_line(struct capture *capture, struct process *process)
{
    struct command_line *line = &process->line;
    const int fd =
        proc_open("/proc/%d/task/%d/cmdline", process->pid, process->threads.items[0]->tid);
    struct buffer arguments = {0};

    if (fd < 0)
        return;

    const ssize_t got =
        read(fd, buffer_reserve(&arguments, MESSAGE_MAX_ARGUMENTS), MESSAGE_MAX_ARGUMENTS);

    close(fd);
    arguments.size = (size_t)MAX(got, 0);

    char *text = command_line_text(&arguments, LONGEST_COMMAND_LINE);
    const size_t first_end = strnlen(buffer_text(&arguments), arguments.size);

    /* A title is one argument, with padding after it. */
    line->is_seen_apart = first_end + 1 < arguments.size && arguments.bytes[first_end + 1];
    buffer_free(&arguments);
    if (!*text || (line->command && strcmp(text, line->command) == 0) ||
        process_has_moved_on(process, process->threads.items[0]->tid)) {
        free(text);
    } else if (line->command) {
        line->pending = text;
    } else {
        line->command = text;
        process_redefine(capture, process);
    }
}

void command_lines_poll(struct capture *capture, int64_t now)
{
    size_t reads = 0;

    ARRAY_EACH (each, capture->tree->processes) {
        struct process *process = *each;
        struct command_line *line = &process->line;
        const int64_t age = now - capture->origin - process->record.began;

        /* It is believed a round late, since it may have been that of a new program. */
        if (line->pending)
            take_change(capture, process, line->pending);
        line->pending = NULL;
        if (now < line->next_read || process->has_ended || !process->threads.count ||
            (line->command && reads++ >= READS_A_ROUND))
            continue;
        read_line(capture, process);
        line->next_read = now + MIN(MAX(age / 2, SHORTEST_INTERVAL), LONGEST_INTERVAL);
    }
}
