/* Vigil: a program profiles itself, and marks its phases. For C99 and C++.
 *
 * Link with -lvigil. Or define VIGIL_MARKERS_ONLY before including this file and link nothing:
 * vigil_phase and vigil_label then do nothing until the program runs under `vigil run`.
 *
 * Every call is safe from any thread and leaves errno as it was. */
#ifndef VIGIL_H
#define VIGIL_H

#ifdef VIGIL_MARKERS_ONLY
#include <dlfcn.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef VIGIL_MARKERS_ONLY

/* Starts recording this process, with the threads that it has and the children that it starts.
 *
 * `dir` is where the files go; NULL means vigil-out/PROGRAM-TIME. `options` are those of `vigil
 * run`, such as "--cpu --heap -q"; NULL means CPU, wall time and heap. A recorder runs beside the
 * program, which gets no extra thread, no child to reap and no SIGCHLD. One line for each profile
 * goes to standard error now, and another at the end.
 *
 * Returns 0, or a negative errno after printing one line; the program can carry on either way.
 * -EALREADY means that it is recording already, -EINVAL a bad option. Under `vigil run`, or in a
 * child of a process that is recording, it joins that recording and ignores its arguments. */
int vigil_start(const char *dir, const char *options);

/* Takes -cpuprof, -memprof, -wallprof, -gpuprof and -profdir DIR (with one dash or two, up to any
 * "--") out of the arguments, and starts those profiles. `dir` is used if there is no -profdir.
 * Returns 0 if none was asked for, and otherwise what vigil_start returns. */
int vigil_flags(int *argc, char **argv, const char *dir);

/* Ends the recording, and returns 0 once its files are whole; or a negative errno if the recorder
 * died, could not write, or took over two minutes. With nothing to stop it returns 0. If the
 * recording was only joined, it ends the current phase instead.
 *
 * It is optional: a normal exit calls it, and after any other ending the recorder finishes the
 * files by itself. With the option --wait, an exit that leaves children does not end the recording.
 * vigil_start may be called again afterwards. */
int vigil_stop(void);

/* Ends the current phase and begins one called `name`, for every thread; NULL or "" begins none.
 * The first 255 bytes of the name are copied. Async-signal-safe. */
void vigil_phase(const char *name);

/* Gives this thread's samples the label `key` from now on; a NULL or empty `value` removes it. The
 * first 255 bytes of each are copied. A thread has up to 16 labels. Async-signal-safe. */
void vigil_label(const char *key, const char *value);

#else

/* Looks a function up once. The first call is not async-signal-safe. */
static inline void *vigil_find_(void **cache, const char *name)
{
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);

    if (!found) {
        found = dlsym((void *)0, name);
        if (!found && dlerror())
            found = (void *)cache;
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    }
    return found == (void *)cache ? (void *)0 : found;
}

static inline void vigil_phase(const char *name)
{
    static void *cache;
    void *found = vigil_find_(&cache, "vigil_phase");
    void (*call)(const char *);

    __builtin_memcpy(&call, &found, sizeof call);
    if (call)
        call(name);
}

static inline void vigil_label(const char *key, const char *value)
{
    static void *cache;
    void *found = vigil_find_(&cache, "vigil_label");
    void (*call)(const char *, const char *);

    __builtin_memcpy(&call, &found, sizeof call);
    if (call)
        call(key, value);
}

#endif

#ifdef __cplusplus
}
#endif

#endif
