/* A library that the user preloads is meant for the command, not for Vigil. */
#ifndef VIGIL_CLI_SESSION_USER_PRELOAD_H
#define VIGIL_CLI_SESSION_USER_PRELOAD_H

/* If Vigil was started with LD_PRELOAD, starts it again without, and does not return. `argv` is the
 * command's, as main hands it on. Otherwise it hides Vigil's credentials from other processes. */
void restart_without_preload(char **argv);

/* The environment as the user gave it, less Vigil's own credentials. It is never freed. */
char **original_environment(void);

#endif
