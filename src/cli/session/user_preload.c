#include "cli/session/user_preload.h"

#include "base/alloc.h"
#include "base/text/escape.h"
#include "capture/launch.h"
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

static bool is_credential(const char *variable)
{
    return text_starts_with(variable, "VIGIL_PUSH_") ||
           text_starts_with(variable, LISTEN_TOKEN_VARIABLE "=");
}

/* Moves them to the heap, out of /proc/PID/environ, where the program could read them. */
static void hide_credentials(void)
{
    size_t count = 0;

    while (environ[count])
        count++;
    for (size_t i = count; i-- > 0;) {
        char *variable = environ[i];

        if (!is_credential(variable))
            continue;
        /* To the end, since the first variable marks where the arguments end. */
        memmove((void *)&environ[i], (void *)&environ[i + 1], (count - i - 1) * sizeof *environ);
        environ[count - 1] = xstrdup(variable);
        explicit_bzero(variable, strlen(variable));
    }
}

void restart_without_preload(char **argv)
{
    char **variable = environ;

    while (*variable && !text_starts_with(*variable, "LD_PRELOAD="))
        variable++;
    if (!*variable)
        return hide_credentials();

    *variable = xasprintf(KEPT_PREFIX "%s", *variable);

    remove_gperftools_marks();
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    /* By its real path, which keeps the process's name. */
    char *self = realpath(own_command(), NULL);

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
        if (!is_credential(environ[i]))
            copy[kept++] =
                environ[i] + (text_starts_with(environ[i], KEPT_PREFIX) ? strlen(KEPT_PREFIX) : 0);
    return copy;
}
