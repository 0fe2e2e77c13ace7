/* Commands of one program mostly differ in a file or two among many options. The brief has the
 * program, and the words that the fewest of its other commands share. */
#include "analysis/waiting/commands.h"

#include "base/file.h"
#include "base/text/escape.h"

#define GAP "…"

enum {
    WHOLE_BRIEF = 40,
    MOST_WORDS = 512,
    TELLING_WORDS = 2,
    WHOLE_PATH = 28,
    FARTHEST_KIN = 1000
};

const char *process_text(const struct run_process *process)
{
    return *process->title ? process->title : *process->command ? process->command : process->name;
}

struct words {
    char *copy;
    const char *items[MOST_WORDS];
    size_t count;
};

static void split(const char *text, struct words *words)
{
    char *rest;

    words->copy = xstrdup(text);
    words->count = 0;
    for (char *word = strtok_r(words->copy, " \t\n", &rest); word && words->count < MOST_WORDS;
         word = strtok_r(NULL, " \t\n", &rest))
        words->items[words->count++] = word;
    if (!words->count)
        words->items[words->count++] = "";
    words->items[0] = path_last_part(words->items[0]);
}

struct use {
    size_t commands, last; /* The last is an index plus one. */
};

struct usage {
    struct intern_table keys;
    ARRAY(struct use) uses;
    struct buffer key;
};

/* Word 0 stands for the program itself. */
static struct use *use_of(struct usage *usage, const struct words *words, size_t i)
{
    usage->key.size = 0;
    buffer_printf(&usage->key, "%s %s", words->items[0], i ? words->items[i] : "");

    const uint32_t index = intern_text(&usage->keys, buffer_text(&usage->key));

    return ARRAY_AT(usage->uses, index);
}

/* Among words that are equally rare. */
enum dullness { A_FILE, A_WORD, AN_OUTPUT, AN_OPTION, BY_CHANCE };

static enum dullness dullness(const struct words *words, size_t i)
{
    const char *word = words->items[i], *before = words->items[i - 1];

    if (strcmp(word, GAP) == 0 || strstr(word, "/tmp/cc") || strstr(word, "/tmp/tmp") ||
        strstr(word, "/tmp/go-build"))
        return BY_CHANCE;
    if (*word == '-')
        return AN_OPTION;
    if (strcmp(before, "-o") == 0 || text_starts_with(before, "-M") ||
        text_starts_with(before, "-dump"))
        return AN_OUTPUT;
    return strchr(word, '.') ? A_FILE : A_WORD;
}

static const char *short_path(const char *word)
{
    const char *last = path_last_part(word), *start = last > word ? last - 1 : word;

    while (start > word && start[-1] != '/')
        start--;
    return strlen(word) <= WHOLE_PATH ? word : strlen(start) <= WHOLE_PATH || !*last ? start : last;
}

static void choose_words(struct usage *usage, const struct words *words, bool *is_chosen)
{
    const size_t siblings = use_of(usage, words, 0)->commands;

    for (size_t round = 0; round < TELLING_WORDS; round++) {
        size_t best = 0, best_score = SIZE_MAX, best_sharers = 0;

        for (size_t i = 1; i < words->count; i++) {
            const size_t sharers = use_of(usage, words, i)->commands;
            const enum dullness dull = dullness(words, i);
            const size_t score =
                (sharers + (dull >= AN_OPTION ? siblings : 0)) * (BY_CHANCE + 1) + dull;

            if (!is_chosen[i] && (sharers < siblings || siblings == 1) && score < best_score) {
                best = i;
                best_score = score;
                best_sharers = sharers;
            }
        }
        is_chosen[best] = true;
        if (best_sharers == 1 && siblings > 1)
            return;
    }
}

static void add_brief(struct usage *usage, const struct words *words, struct buffer *out)
{
    bool is_chosen[MOST_WORDS] = {true};

    for (size_t i = 0; i < words->count; i++)
        buffer_printf(out, "%s%s", i ? " " : "", short_path(words->items[i]));
    if (out->size <= WHOLE_BRIEF)
        return;
    out->size = 0;
    choose_words(usage, words, is_chosen);
    for (size_t i = 0; i < words->count; i++)
        if (is_chosen[i])
            buffer_printf(out, "%s%s",
                          !i                 ? ""
                          : is_chosen[i - 1] ? " "
                                             : " " GAP " ",
                          short_path(words->items[i]));
}

static void find_briefs(struct commands *commands)
{
    struct usage usage = {0};
    struct buffer brief = {0};
    struct words words;

    for (size_t i = 0; i < commands->all.count; i++) {
        split(commands->all.items[i].text, &words);
        for (size_t word = 0; word < words.count; word++) {
            struct use *use = use_of(&usage, &words, word);

            use->commands += use->last != i + 1;
            use->last = i + 1;
        }
        free(words.copy);
    }
    ARRAY_EACH (command, commands->all) {
        if (command->brief)
            continue;
        split(command->text, &words);
        brief.size = 0;
        add_brief(&usage, &words, &brief);
        command->brief = arena_copy(&commands->arena, buffer_text(&brief), brief.size);
        free(words.copy);
    }
    intern_free(&usage.keys);
    ARRAY_FREE(usage.uses);
    buffer_free(&usage.key);
    buffer_free(&brief);
}

ORDER(costliest_first, const struct command_cost *,
      COMPARE((*b)->cpu, (*a)->cpu) ?: COMPARE((*b)->elapsed, (*a)->elapsed))

/* A fork that runs no other program is part of an earlier process's run, unless it takes a title.
 * Returns that process, or `index`. An orphan's parent may be unknown, but had the same command. */
static size_t forked_from(const struct run *run, size_t index)
{
    const struct run_process *all = run->processes.items, *process = &all[index];

    if (process->is_fork && process->parent && process->parent <= index)
        return strcmp(process->title, all[process->parent - 1].title) == 0 ? process->parent - 1
                                                                           : index;
    for (size_t i = index; process->is_fork && i-- > 0 && index - i < FARTHEST_KIN;)
        if (strcmp(process_text(&all[i]), process_text(process)) == 0)
            return i;
    return index;
}

void commands_find(const struct run *run, struct commands *commands)
{
    struct {
        size_t first;  /* the process that began its run */
        int64_t until; /* of the first: how far the run has been counted */
    } *runs = xcalloc(run->processes.count, sizeof *runs);

    *commands = (struct commands){0};
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct run_process *process = &run->processes.items[i];

        runs[i].first = i;
        runs[i].first = runs[forked_from(run, i)].first;
        runs[i].until = process->began;
        if (!process->pid) /* It stands for many. */
            continue;

        const struct run_process *first = &run->processes.items[runs[i].first];
        const uint32_t index = intern_text(&commands->texts, process_text(first));
        struct command_cost *command = ARRAY_AT(commands->all, index);
        int64_t *until = &runs[runs[i].first].until;

        command->text = process_text(first);
        command->brief = *first->title ? first->title : command->brief;
        command->count += first == process;
        command->cpu += process->cpu;
        command->elapsed += MIN(MAX(process->ended - *until, 0), INT64_MAX - command->elapsed);
        *until = MAX(*until, process->ended);
        commands->process_count +=
            !process->parent || run->processes.items[process->parent - 1].pid != process->pid;
    }
    free(runs);
    find_briefs(commands);
    ARRAY_EACH (command, commands->all)
        ARRAY_PUSH(commands->costliest, command);
    ARRAY_SORT(commands->costliest, costliest_first);
}

const char *command_brief(const struct commands *commands, const char *text)
{
    uint32_t index;

    return intern_find(&commands->texts, text, strlen(text), &index)
               ? commands->all.items[index].brief
               : text;
}

void commands_free(struct commands *commands)
{
    intern_free(&commands->texts);
    ARRAY_FREE(commands->all);
    ARRAY_FREE(commands->costliest);
    arena_free(&commands->arena);
}
