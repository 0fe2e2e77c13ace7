/* The commands' descriptions as --help, and, for the build, as the man page and completions. */
#include "cli/commands.h"
#include "cli/messages.h"

#include <stdio.h>

enum { WIDTH = 100, HELP_COLUMN = 22 };

#define EACH_TEXT(text, texts) \
    for (const char *const *(text) = (texts); (text) < (texts) + COUNT(texts) && *(text); (text)++)
#define EACH_COMMAND(command) \
    for (const struct command *const *(command) = commands; (*(command))->summary; (command)++)

/* How a command's page is set. */
struct style {
    void (*paragraph)(const char *text);
    void (*option)(const char *spelling, const char *help);
};

static void print_body(const struct command *command, const struct style *style)
{
    style->paragraph(command->about);
    for (size_t i = 0; i < COUNT(command->options) && command->options[i].rows; i++) {
        option_list list = {0};

        style->paragraph(command->options[i].intro);
        options_list(&command->options[i], &list);
        ARRAY_EACH (row, list) {
            char *spelling = xasprintf(
                "%s--%s%s%s", row->is_short ? (char[]){'-', (char)row->code, ',', ' ', '\0'} : "",
                row->name, row->value ? " " : "", row->value ? row->value : "");

            style->option(spelling, row->help);
            free(spelling);
        }
        ARRAY_FREE(list);
    }
    if (command->notes)
        style->paragraph(command->notes);
    style->paragraph("Examples:");
}

/* The first line has its margin already. */
static void print_wrapped(const char *text, int margin)
{
    const size_t room = (size_t)(WIDTH - margin);

    for (const char *end; strlen(text) > room && (end = memrchr(text, ' ', room + 1));
         text = end + 1)
        printf("%.*s\n%*s", (int)(end - text), text, margin, "");
    puts(text);
}

static void plain_paragraph(const char *text)
{
    putchar('\n');
    if (text)
        print_wrapped(text, 0);
}

static void plain_option(const char *spelling, const char *help)
{
    if (printf("  %-*s", HELP_COLUMN - 3, spelling) >= HELP_COLUMN)
        printf("\n%*s", HELP_COLUMN - 1, "");
    putchar(' ');
    print_wrapped(help, HELP_COLUMN);
}

void print_help(const struct command *command)
{
    EACH_TEXT (form, command->usage)
        printf("%6s vigil %s%s%s\n", form == command->usage ? "Usage:" : "", command->name,
               **form ? " " : "", *form);
    if (!command->summary) {
        puts("This command is for Vigil's own use.");
        return;
    }
    print_body(command, &(struct style){plain_paragraph, plain_option});
    EACH_TEXT (example, command->examples)
        printf("  %s\n", *example);
}

/* `escapes` has a text for each of the `special` characters. */
static void print_escaped(const char *text, const char *special, const char *const *escapes)
{
    for (; *text; text++) {
        const char *found = strchr(special, *text);

        fputs(found ? escapes[found - special] : (char[]){*text, '\0'}, stdout);
    }
}

static void roff_line(const char *before, const char *text)
{
    printf("%s\\&", before);
    print_escaped(text, "\\-'`~^",
                  (const char *[]){"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"});
    putchar('\n');
}

static void roff_paragraph(const char *text)
{
    if (text)
        roff_line(".PP\n", text);
}

static void roff_option(const char *spelling, const char *help)
{
    roff_line(".TP\n\\fB", spelling);
    roff_line("\\fR", help);
}

static void roff_usage(const struct command *command)
{
    EACH_TEXT (form, command->usage) {
        printf(".br\n\\fBvigil %s\\fR ", command->name);
        roff_line("", *form);
    }
}

static void print_man_page(void)
{
    puts(".TH VIGIL 1 \"\" \"vigil " VIGIL_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
         ".SH NAME\nvigil \\- profile native Linux programs\n.SH SYNOPSIS");
    EACH_COMMAND (command)
        roff_usage(*command);
    puts(".br\n\\fBvigil \\-\\-version\\fR\n.SH DESCRIPTION\n" VIGIL_PURPOSE);
    EACH_COMMAND (command)
        roff_option((*command)->name, (*command)->summary);
    puts(".SH COMMANDS");
    EACH_COMMAND (command) {
        printf(".SS vigil %s\n", (*command)->name);
        roff_usage(*command);
        print_body(*command, &(struct style){roff_paragraph, roff_option});
        puts(".RS\n.EX");
        EACH_TEXT (example, (*command)->examples)
            roff_line("", *example);
        puts(".EE\n.RE");
    }
    puts(".SH SEE ALSO\nThe full manual is in\n.IR share/doc/vigil ,\n"
         "and the library's contract in\n.IR include/vigil.h ,\n"
         "both under the prefix in which Vigil is installed.");
}

/* An option under one of its spellings. */
struct flag {
    char text[32];
    struct option_row row;
    enum operands value;
    bool has_choices;
};

static void each_flag(const struct command *command,
                      void (*print)(const struct command *command, const struct flag *flag))
{
    option_list list = {0};

    for (size_t i = 0; i < COUNT(command->options); i++)
        options_list(&command->options[i], &list);
    ARRAY_PUSH(list, (struct option_row){'h', "help", NULL, "show the options and examples"});
    ARRAY_EACH (row, list) {
        const char *value = row->value ? row->value : "";
        struct flag flag = {{'-', (char)row->code},
                            *row,
                            strcmp(value, "FILE") == 0  ? OPERANDS_FILE
                            : strcmp(value, "DIR") == 0 ? OPERANDS_FOLDER
                                                        : OPERANDS_NONE,
                            *value >= 'a' && strchr(value, '|')};

        if (row->is_short)
            print(command, &flag);
        snprintf(flag.text, sizeof flag.text, "--%s", row->name);
        print(command, &flag);
    }
    ARRAY_FREE(list);
}

static void print_choices(const struct flag *flag)
{
    print_escaped(flag->row.value, "|", (const char *[]){" "});
}

static const char *const bash_words[] = {"none", "file", "folder", "pid", "command"};

static void bash_flag(const struct command *command, const struct flag *flag)
{
    (void)command;
    printf(" %s", flag->text);
}

static void bash_value(const struct command *command, const struct flag *flag)
{
    if (!flag->row.value)
        return;
    printf("    '%s %s') echo '%s", command->name, flag->text,
           flag->has_choices ? "words " : bash_words[flag->value]);
    if (flag->has_choices)
        print_choices(flag);
    puts("' ;;");
}

/* packaging/completion.bash follows it. */
static void print_bash_table(void)
{
    puts("# bash completion for vigil " VIGIL_VERSION ".\n\n"
         "# With no argument, the commands. With a command, the kind of its operands and its "
         "flags.\n"
         "# With a flag too, the kind of its value; nothing if it takes none.\n"
         "_vigil_table() {\n  case \"$*\" in");
    EACH_COMMAND (command) {
        each_flag(*command, bash_value);
        printf("    '%s') echo '%s", (*command)->name, bash_words[(*command)->operands]);
        each_flag(*command, bash_flag);
        puts("' ;;");
    }
    printf("    '') echo");
    EACH_COMMAND (command)
        printf(" %s", (*command)->name);
    puts(" ;;\n  esac\n}\n");
}

/* For the inside of single quotes, and of a description in a specification for _arguments. */
static void zsh_text(const char *text)
{
    print_escaped(text, "[]:\\'", (const char *[]){"\\[", "\\]", "\\:", "\\\\", "'\"'\"'"});
}

static void zsh_flag(const struct command *command, const struct flag *flag)
{
    static const char *const actions[] = {" ", "_files", "_files -/"};

    (void)command;
    printf("      '*%s%s[", flag->text, !flag->row.value ? "" : flag->text[1] == '-' ? "=" : "+");
    zsh_text(flag->row.help);
    putchar(']');
    if (flag->has_choices) {
        printf(":%s:(", flag->row.name);
        print_choices(flag);
        putchar(')');
    } else if (flag->row.value) {
        printf(":%s:%s", flag->row.name, actions[flag->value]);
    }
    puts("' \\");
}

static void print_zsh_completion(void)
{
    static const char *const operands[] = {
        "", "'*:profile:_files'", "'1:folder:_files -/'", "'1:process:_pids'",
        "'(-)1:command:_command_names -e' '*::arguments:_normal'"};

    puts("#compdef vigil\n# zsh completion for vigil " VIGIL_VERSION ".\n\n"
         "local -a vigil_commands=(");
    EACH_COMMAND (command) {
        printf("  '%s:", (*command)->name);
        zsh_text((*command)->summary);
        puts("'");
    }
    puts(")\n\nif ((CURRENT == 2)) && [[ $PREFIX == -* ]]; then\n"
         "  compadd -- --help --version\n  return\n"
         "elif ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
         "  _describe command vigil_commands\n  return\nfi\n"
         "shift words\n((CURRENT--))\ncase $words[1] in");
    EACH_COMMAND (command) {
        printf("  %s)\n    _arguments -S \\\n", (*command)->name);
        each_flag(*command, zsh_flag);
        printf("      %s\n    ;;\n", operands[(*command)->operands]);
    }
    puts("esac");
}

static int manual(int argc, char **argv)
{
    const char *form = argc == 2 ? argv[1] : "";

    if (strcmp(form, "man") == 0)
        print_man_page();
    else if (strcmp(form, "bash") == 0)
        print_bash_table();
    else if (strcmp(form, "zsh") == 0)
        print_zsh_completion();
    else
        quit("manual takes man, bash or zsh");
    return fflush(stdout) ? EXIT_TROUBLE : 0;
}

const struct command manual_command = {"manual", manual};
