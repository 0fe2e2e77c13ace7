/* starter HOW COUNT PROGRAM [ARGUMENT...]: runs the program COUNT times, by fork, vfork or spawn,
 * and then burns 100 ms in own_work. */
#define _GNU_SOURCE
#include "burn.h"

#include <spawn.h>
#include <sys/wait.h>

static NAMED void own_work(void)
{
    burn(100 * MS);
}

static void start(const char *how, char **command)
{
    pid_t child;

    if (strcmp(how, "spawn") == 0) {
        CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
    } else if ((strcmp(how, "vfork") == 0 ? vfork() : fork()) == 0) { /* NOLINT */
        execv(command[0], command);
        _exit(127);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 3);
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        int status;

        start(argv[1], argv + 3);
        CHECK(wait(&status) > 0 && status == 0);
    }
    own_work();
    return 0;
}
