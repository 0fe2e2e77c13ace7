#include "cli/session/user_preload.h"

#include "base/alloc.h"
#include "base/text/escape.h"
#include "net/endpoint.h"
#include "wire/preload.h"

#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define KEPT_PREFIX "VIGIL_KEPT_"

/* gperftools marks its variables for the children of the process that it has started in. */
static void remove_gperftools_marks(void)
{
    static const char *const names[][2] = {{"CPUPROFILE", "CPUPROFILE_USE_PID"},
                                           {"HEAPPROFILE", "HEAPPROFILE_USE_PID"}};

    for (size_t i = 0; i < COUNT(names); i++) {
        char *value = environment_value(environ, names[i][0]);

        if (value && !text_is_utf8(value, strlen(value)))
            *value &= 0x7f;
        environment_remove(environ, names[i][1]);
    }
}

void restart_without_preload(char **argv)
{
    char **variable = environ;

    while (*variable && !text_starts_with(*variable, "LD_PRELOAD="))
        variable++;
    if (!*variable)
        return;

    *variable = xasprintf(KEPT_PREFIX "%s", *variable);

    remove_gperftools_marks();
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    /* By its real path, which keeps the process's name. */
    char *self = realpath("/proc/self/exe", NULL);

    if (self)
        execv(self, argv - 1);
    free(self);
}

char **original_environment(void)
{
    static char **copy;
    size_t count = 0;

    while (environ[count])
        count++;
    free((void *)copy);
    copy = xcalloc(count + 1, sizeof *copy);
    for (size_t i = 0, kept = 0; i < count; i++)
        if (!text_starts_with(environ[i], "VIGIL_PUSH_") &&
            !text_starts_with(environ[i], LISTEN_TOKEN_VARIABLE "="))
            copy[kept++] =
                environ[i] + (text_starts_with(environ[i], KEPT_PREFIX) ? strlen(KEPT_PREFIX) : 0);
    return copy;
}
