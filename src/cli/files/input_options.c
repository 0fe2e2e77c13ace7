#include "cli/files/input.h"

#include "base/file.h"
#include "cli/messages.h"

#include <stdio.h>

#define LATEST_RUN "vigil-out/latest"

enum { KIND = 128, EVENT, FOCUS, IGNORE, PROCESS, THREAD, PHASE, LABEL, BINARY };

static const struct option common[] = {
    {"cpu", no_argument, NULL, KIND},
    {"wall", no_argument, NULL, KIND},
    {"heap", no_argument, NULL, KIND},
    {"peak", no_argument, NULL, KIND},
    {"gpu", no_argument, NULL, KIND},
    {"event", required_argument, NULL, EVENT},
    {"type", required_argument, NULL, 't'},
    {"focus", required_argument, NULL, FOCUS},
    {"ignore", required_argument, NULL, IGNORE},
    {"process", required_argument, NULL, PROCESS},
    {"thread", required_argument, NULL, THREAD},
    {"phase", required_argument, NULL, PHASE},
    {"label", required_argument, NULL, LABEL},
    {"binary", required_argument, NULL, BINARY},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static struct label_test parse_label(char *text)
{
    char *equals = strchr(text, '=');
    const bool excludes = equals && equals > text && equals[-1] == '!';

    if (!equals || equals - excludes == text)
        quit("--label takes KEY=VALUE or KEY!=VALUE, such as state=io, and not '%s'", text);
    *(equals - excludes) = '\0';
    return (struct label_test){text, equals + 1, .excludes = excludes};
}

static void choose_kind(struct input_options *options, const char *kind)
{
    if (options->kind && strcmp(options->kind, kind) != 0)
        quit("--%s and --%s are different profiles; choose one", options->kind, kind);
    options->kind = kind;
}

static bool take_common(int code, const char *name, struct input_options *options)
{
    struct selection *selection = &options->selection;

    if (code == KIND || code == EVENT)
        choose_kind(options, code == KIND ? name : xasprintf("event %s", optarg));
    else if (code == 't')
        options->type = optarg;
    else if (code == BINARY)
        options->binary = optarg;
    else if (code == FOCUS)
        ARRAY_PUSH(selection->focus, optarg);
    else if (code == IGNORE)
        ARRAY_PUSH(selection->ignore, optarg);
    else if (code == PROCESS)
        ARRAY_PUSH(selection->labels, (struct label_test){"process", optarg, "pid"});
    else if (code == THREAD)
        ARRAY_PUSH(selection->labels, (struct label_test){"thread", optarg, "tid"});
    else if (code == PHASE)
        ARRAY_PUSH(selection->labels, (struct label_test){"phase", optarg});
    else if (code == LABEL)
        ARRAY_PUSH(selection->labels, parse_label(optarg));
    else
        return false;
    return true;
}

int next_option(int argc, char **argv, const struct command *command, const char *letters,
                const struct option *own, struct input_options *options)
{
    char all_letters[32];
    int code, index = 0;

    if (!options->table.count) {
        for (; own->name; own++)
            ARRAY_PUSH(options->table, *own);
        for (size_t i = 0; i < COUNT(common); i++)
            ARRAY_PUSH(options->table, common[i]);
    }
    snprintf(all_letters, sizeof all_letters, ":ht:%s", letters);
    do
        code = read_option(argc, argv, all_letters, options->table.items, &index);
    while (take_common(code, options->table.items[index].name, options));
    if (code == 'h') {
        fputs(command->help, stdout);
        exit(0);
    }
    if (code == '?')
        exit(EXIT_TROUBLE);
    return code;
}

size_t rows_argument(void)
{
    int64_t count;

    if (!parse_count(optarg, &count))
        quit("-n takes a whole number, and not '%s'", optarg);
    return count ? (size_t)count : SIZE_MAX;
}

bool sort_argument(void)
{
    if (strcmp(optarg, "self") != 0 && strcmp(optarg, "total") != 0)
        quit("--sort takes self or total, and not '%s'", optarg);
    return strcmp(optarg, "total") == 0;
}

const char *profile_argument(int argc, char **argv)
{
    if (argc - optind > 1)
        quit("%s takes one profile, but '%s' follows '%s'; `vigil merge` joins several", argv[0],
             argv[optind + 1], argv[optind]);
    if (optind == argc && !is_folder(LATEST_RUN))
        quit("%s needs a profile or a run's folder, and there is no " LATEST_RUN " here", argv[0]);
    return optind < argc ? argv[optind] : LATEST_RUN;
}
