#include "cli/options.h"

#include "base/buffer.h"
#include "base/text/escape.h"
#include "cli/commands.h"
#include "cli/messages.h"

#include <ctype.h>

static bool is_among(const char *name, const char *names)
{
    const size_t length = strlen(name);

    for (const char *at = names; at && (at = strstr(at, name)); at += length)
        if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static void add_row(const struct option_group *group, struct option_row row, option_list *list)
{
    if (row.help && (!group->only || is_among(row.name, group->only)) &&
        !is_among(row.name, group->unlisted))
        ARRAY_PUSH(*list, row);
}

void options_list(const struct option_group *group, option_list *list)
{
    for (const struct option_row *row = group->rows; row && row->code; row++) {
        add_row(group, *row, list);
        if (row->help_of_kind)
            EACH_KIND (kind)
                add_row(group,
                        (struct option_row){row->code + (int)kind, profile_kinds[kind].name,
                                            .help = row->help_of_kind(kind)},
                        list);
    }
}

static void explain_mistake(int code, char **argv, const char *command, const option_list *known)
{
    const char *word = argv[optind - 1];
    const bool is_long = text_starts_with(word, "--");
    struct suggestion suggestion = {is_long ? word + 2 : ""};
    const char letter[] = {'-', (char)optopt, '\0'};

    ARRAY_EACH (row, *known)
        suggestion_offer(&suggestion, row->name);
    if (code == ':')
        print_error("%s needs a value; see `vigil %s --help`", word, command);
    else if (code != '?')
        print_error("%s needs a value before %s; see `vigil %s --help`", argv[optind - 2], word,
                    command);
    else if (is_long && optopt && strchr(word, '='))
        print_error("%.*s takes no value", (int)strcspn(word, "="), word);
    else if (!optopt && suggestion.best)
        print_error("%s has no option %s; did you mean --%s?", command, word, suggestion.best);
    else
        print_error("%s has no option %s; see `vigil %s --help`", command, optopt ? letter : word,
                    command);
}

/* Where a value was forgotten, getopt takes the next option for it. "-" and "-5m" are values. */
static bool took_option_for_value(char **argv)
{
    return optarg && optarg == argv[optind - 1] && optarg[0] == '-' &&
           (optarg[1] == '-' || isalpha((unsigned char)optarg[1]));
}

int option_read(const struct command *command, int argc, char **argv)
{
    option_list known = {0};
    ARRAY(struct option) table = {0};
    struct buffer letters = {0};

    for (size_t i = 0; i < COUNT(command->options); i++)
        options_list(
            &(struct option_group){command->options[i].rows, .only = command->options[i].only},
            &known);
    ARRAY_PUSH(known, (struct option_row){'h', "help", .is_short = true});
    buffer_add_text(&letters, command->operands == OPERANDS_COMMAND ? "+:" : ":");
    ARRAY_EACH (row, known) {
        ARRAY_PUSH(table, (struct option){row->name, row->value ? required_argument : no_argument,
                                          NULL, row->code});
        if (row->is_short)
            buffer_printf(&letters, "%c%s", row->code, row->value ? ":" : "");
    }
    ARRAY_PUSH(table, (struct option){0});
    optarg = NULL;

    int code = getopt_long(argc, argv, buffer_text(&letters), table.items, NULL);

    if (code == '?' || code == ':' || took_option_for_value(argv)) {
        explain_mistake(code, argv, command->name, &known);
        code = '?';
    }
    buffer_free(&letters);
    ARRAY_FREE(table);
    ARRAY_FREE(known);
    return code;
}

int option_next(const struct command *command, int argc, char **argv)
{
    const int code = option_read(command, argc, argv);

    if (code == 'h')
        print_help(command);
    if (code == 'h' || code == '?')
        exit(code == 'h' ? 0 : EXIT_TROUBLE);
    return code;
}
