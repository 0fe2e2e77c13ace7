/* The agent's variables, as a new program finds them and passes them on. */
#include "agent/agent.h"

#include "wire/preload.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static size_t count_variables(char *const *variables)
{
    size_t count = 0;

    while (variables && variables[count])
        count++;
    return count;
}

/* qemu-user gives its environment to a program that may be for another processor. */
static bool is_emulator(void)
{
    const char *slash = strrchr(program_invocation_name, '/');

    return strncmp(slash ? slash + 1 : program_invocation_name, "qemu-", strlen("qemu-")) == 0;
}

static const char *take_session_text(void)
{
    const char *hidden = environment_value(environ, HIDDEN_SESSION_VARIABLE);
    const char *shown = environment_value(environ, SESSION_VARIABLE);
    char *preload = environment_value(environ, "LD_PRELOAD");

    if (getauxval(AT_SECURE))
        return NULL;
    if (!hidden && shown && preload && is_emulator())
        preload_remove_agent(preload);
    if (!hidden)
        return shown;

    const size_t count = count_variables(environ);

    environment_remove(environ, HIDDEN_SESSION_VARIABLE);
    environment_remove(environ, PADDING_VARIABLE);
    /* The wrapper wrote a colon after the agent only if the variable was set. */
    if (preload && !strchr(preload, ':'))
        environment_remove(environ, "LD_PRELOAD");
    else if (preload)
        preload_remove_agent(preload);
    /* Some programs find the auxiliary vector just past the environment. The two places that have
     * come free become an entry of it that says nothing. */
    if (count_variables(environ) + 2 == count)
        environ[count - 1] = (char *)AT_IGNORE;
    return hidden;
}

bool environment_take_session(struct session_name *session)
{
    const char *text = take_session_text();

    return text && session_name_parse(text, session);
}

void environment_update_session(void)
{
    char *text = environment_value(environ, SESSION_VARIABLE);
    struct session_name old;

    if (text && session_name_parse(text, &old) && old.token[0] == agent.session.token[0])
        session_name_print(&agent.session, text);
}

/* Go reads the first array, so the variable is replaced there. */
void environment_suit_any_child(void)
{
    for (char **variable = environ; variable && *variable; variable++) {
        const char *list = environment_value((char *[]){*variable, NULL}, "LD_PRELOAD");
        char *longer = list ? memory_map(strlen(*variable) + sizeof ANY_PLATFORM) : NULL;

        if (longer) {
            stpcpy(longer, *variable);
            preload_for_any_platform(longer + (list - *variable));
            *variable = longer;
        }
    }
}

/* Not setenv: that allocates, is unsafe beside other threads, and a shell has its own. The old
 * array stays valid. */
void environment_set(const char *name, const char *list, const char *value)
{
    char **old = environ;
    const size_t count = count_variables(old);
    size_t kept = 0;

    const size_t size = (count + 2) * sizeof *old + strlen(name) + (list ? strlen(list) : 0) +
                        strlen(value) + sizeof "=:";
    char **changed = memory_map(size);

    if (!changed)
        return;
    for (size_t i = 0; i < count; i++)
        if (!environment_value((char *[]){old[i], NULL}, name))
            changed[kept++] = old[i];

    char *end = changed[kept] = (char *)(changed + count + 2);

    end = stpcpy(stpcpy(end, name), "=");
    if (list && *list)
        end = stpcpy(stpcpy(end, list), ":");
    stpcpy(end, value);
    __atomic_store_n(&environ, changed, __ATOMIC_RELEASE);
}
