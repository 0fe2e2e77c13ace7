/* The agent's two variables, as a new program finds them. */
#include "agent/agent.h"

#include "wire/preload.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static size_t count_variables(void)
{
    size_t count = 0;

    while (environ[count])
        count++;
    return count;
}

const char *environment_take_session(void)
{
    const char *hidden = environment_value(environ, HIDDEN_SESSION_VARIABLE);
    char *preload = environment_value(environ, "LD_PRELOAD");

    if (getauxval(AT_SECURE))
        return NULL;
    /* Go executes programs behind libc's back, where nothing could keep the agent out of them. */
    if (agent.has_go_runtime && preload && !hidden)
        preload_remove_agent(preload);
    if (!hidden)
        return environment_value(environ, SESSION_VARIABLE);
    const size_t count = count_variables();

    environment_remove(environ, HIDDEN_SESSION_VARIABLE);
    environment_remove(environ, PADDING_VARIABLE);
    /* The wrapper wrote a colon after the agent only if the variable was set. */
    if (preload && !strchr(preload, ':'))
        environment_remove(environ, "LD_PRELOAD");
    else if (preload)
        preload_remove_agent(preload);
    /* Some programs find the auxiliary vector just past the environment. The two places that have
     * come free become an entry of it that says nothing. */
    if (count_variables() + 2 == count)
        environ[count - 1] = (char *)AT_IGNORE;
    return hidden;
}

bool environment_has_memcheck(void)
{
    const char *preload = environment_value(environ, "LD_PRELOAD");

    return preload && strstr(preload, "vgpreload_memcheck");
}
