/* vigil_flags. */
#include "agent/agent.h"

#include <string.h>
#include <vigil.h>

enum { KINDS = 4 };

static const struct {
    const char *flag, *option;
} kinds[KINDS] = {
    {"cpuprof", " --cpu"}, {"memprof", " --heap"}, {"wallprof", " --wall"}, {"gpuprof", " --gpu"}};

static const char folder_flag[] = "profdir";

static const char *without_dashes(const char *argument)
{
    return argument[0] != '-' ? "" : argument + 1 + (argument[1] == '-');
}

EXPORT int vigil_flags(int *argc, char **argv, const char *dir)
{
    bool wanted[KINDS] = {false};
    char options[64] = "", *end = options;
    int kept = 1, next = 1;

    if (!argc || !argv || *argc < 1)
        return 0;
    for (; next < *argc && strcmp(argv[next], "--") != 0; next++) {
        const char *flag = without_dashes(argv[next]);
        size_t kind = 0;

        while (kind < KINDS && strcmp(flag, kinds[kind].flag) != 0)
            kind++;
        if (kind < KINDS)
            wanted[kind] = true;
        else if (strcmp(flag, folder_flag) == 0 && next + 1 < *argc)
            dir = argv[++next];
        else if (strncmp(flag, folder_flag, strlen(folder_flag)) == 0 &&
                 flag[strlen(folder_flag)] == '=')
            dir = flag + sizeof folder_flag;
        else
            argv[kept++] = argv[next];
    }
    while (next < *argc)
        argv[kept++] = argv[next++];
    if (kept < *argc)
        argv[kept] = NULL;
    *argc = kept;
    for (size_t kind = 0; kind < KINDS; kind++)
        if (wanted[kind])
            end = stpcpy(end, kinds[kind].option);
    return *options ? vigil_start(dir, options) : 0;
}
