/* How the agent goes into a program that is about to be executed. The launcher and the agent's exec
 * wrappers both use this, so it allocates nothing and is safe after vfork.
 *
 * The agent is harmless wherever it is loaded. A look at the program tells only whether it will be:
 * a loader that cannot load it would complain, and variables that were added for it would stay. */
#ifndef VIGIL_WIRE_PRELOAD_H
#define VIGIL_WIRE_PRELOAD_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum preload_fit {
    PRELOAD_FITS,
    PRELOAD_UNKNOWN,
    PRELOAD_SETUID, /* The loader removes LD_PRELOAD. */
    PRELOAD_STATIC,
    PRELOAD_FOREIGN, /* for another processor or word size */
};

/* Looks through #! lines. */
enum preload_fit preload_fit(const char *program);

/* The file that execvp would run: `name` itself or `found`; NULL if there is none. */
const char *program_in_path(const char *name, char found[PATH_MAX]);

/* The value of a variable in an environment, or NULL. */
char *environment_value(char *const *environment, const char *name);
/* Removes a variable in place. */
void environment_remove(char **environment, const char *name);

/* The first entry of an LD_PRELOAD list that is an agent, or NULL. */
const char *preload_find_agent(const char *list);
/* Removes that entry and one separator, in place. */
void preload_remove_agent(char *list);

/* A static or a Go program starts others with no wrapper to look at them first. It gets a path in
 * which glibc's loader fills in the processor, and where a 32-bit one finds an empty library. */
#define PLATFORM_FOLDER "vigil-preload/"
#define ANY_PLATFORM PLATFORM_FOLDER "${PLATFORM}/"

/* Changes the agent's entry to that, in place, if it is installed. The list needs room to grow. */
void preload_for_any_platform(char *list);
/* Changes such a path, filled in or not, back to the agent's own. */
void preload_plain_path(char *path);

#endif
