/* The plug-in's entry, and its search for libcupti. */
#include "agent/gpu/cuda_plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* From CUDA 11.2 on, each version of a record has only added fields at its end. CUPTI's versions
 * from CUDA 13 on read as xxyyzz. */
enum { OLDEST_VERSION = 15, NEWEST_KNOWN_MAJOR = 13, MAJOR_UNIT = 10000 };
/* The driver gives CUDA 12.4 as 12040. */
enum { OLDEST_RELEASE = 11020, LAST_OF_11 = 11080, RELEASE_MAJOR = 1000, RELEASE_MINOR = 10 };
enum { FIRST_THROUGH_DRIVER = 13020, MOST_TRIED = 16 };

struct cuda_library cuda;

static char found_path[PATH_MAX], runtime_folder[PATH_MAX], first_refusal[PATH_MAX];
static int driver_release, runtime_major;
static bool is_tracing, is_over, is_chosen;

void library_refuse(bool is_final, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (is_final || !*first_refusal)
        vsnprintf(first_refusal, sizeof first_refusal, format, args);
    va_end(args);
    is_over |= is_final;
}

static bool bind(void *library, const char *name, void *pointer)
{
    void *function = library ? dlsym(library, name) : NULL;

    memcpy(pointer, (const void *)&function, sizeof function);
    return function;
}

#define BIND(name) &&bind(library, #name, (void *)&cuda.name)

static bool find_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

    return true DRIVER_FUNCTIONS(BIND) &&
           cuda.cuDriverGetVersion(&driver_release) == CUDA_SUCCESS && driver_release > 0;
}

/* By its soname, since CUPTI 13.2 overflows the stack in any call if it cannot use the driver. */
static bool is_newer_than_driver(void *library)
{
    const int driver_major = driver_release / RELEASE_MAJOR;
    bool is_newer = false;

    for (int major = driver_major + 1; major <= driver_major + 4; major++) {
        char name[32];

        snprintf(name, sizeof name, "libcupti.so.%d", major);

        void *named = dlopen(name, RTLD_NOW | RTLD_NOLOAD);

        is_newer |= named == library;
        if (named)
            dlclose(named);
    }
    return is_newer;
}

/* From 13.2 every call goes through the driver, even that for the version, so this goes by a
 * function that came with it. Earlier ones return an error if the driver is too old. */
static bool may_crash_with_driver(void *library)
{
    return !is_chosen && driver_release < FIRST_THROUGH_DRIVER &&
           dlsym(library, "cuptiActivityGetStructSize");
}

static bool is_first_try(void *library)
{
    static void *tried[MOST_TRIED];
    size_t i = 0;

    while (i < MOST_TRIED && tried[i] && tried[i] != library)
        i++;
    if (i == MOST_TRIED || tried[i])
        return false;
    tried[i] = library;
    return true;
}

/* Tries the library at `found_path`; false if there is none. One that refuses stays loaded, because
 * it may have left hooks in the driver. */
static bool try_path(void)
{
    void *library = dlopen(found_path, RTLD_NOW);

    if (!library || !is_first_try(library))
        return library;
    cuda.path = found_path;
    cuda.can_count = true COUNTING_FUNCTIONS(BIND);
    if (is_newer_than_driver(library))
        library_refuse(false,
                       "%s is newer than the driver, which is for CUDA %d. Set VIGIL_CUPTI to the "
                       "path of an older one.",
                       cuda.path, driver_release / RELEASE_MAJOR);
    else if (may_crash_with_driver(library))
        library_refuse(
            false,
            "%s is of CUDA 13.2 or later, and crashes if it cannot use the driver, which "
            "is for CUDA %d.%d. Update the driver, or set VIGIL_CUPTI to the path of an "
            "older one, or of this one to take the risk.",
            cuda.path, driver_release / RELEASE_MAJOR,
            driver_release % RELEASE_MAJOR / RELEASE_MINOR);
    else if (!(true TRACING_FUNCTIONS(BIND)) ||
             cuda.cuptiGetVersion(&cuda.version) != CUPTI_SUCCESS || cuda.version < OLDEST_VERSION)
        library_refuse(false,
                       "%s is not the CUPTI of CUDA 11.2 or later. Set VIGIL_CUPTI to the path of "
                       "one that is.",
                       cuda.path);
    else if (calls_subscribe() && !(is_over = is_tracing = activity_start()))
        calls_unsubscribe();
    return true;
}

static void try_in(const char *root, const char *folder, const char *name)
{
    if (is_over || !root)
        return;
    snprintf(found_path, sizeof found_path, "%s%s%s", root, folder, name);
    try_path();
}

static void try_everywhere(const char *name)
{
    static const char *const folders[] = {"/", "/lib64/", "/lib/", "/extras/CUPTI/lib64/"};
    const char *const roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), BUILT_WITH_TOOLKIT,
                                 "/usr/local/cuda"};
    const char *beside = *runtime_folder ? runtime_folder : NULL;

    try_in(beside, "/", name);
    try_in(beside, "/../../cuda_cupti/lib/", name); /* pip's layout before CUDA 13 */
    try_in(beside, "/../extras/CUPTI/lib64/", name);
    try_in("", "", name);
    for (size_t i = 0; i < sizeof roots / sizeof *roots; i++)
        for (size_t j = 0; j < sizeof folders / sizeof *folders; j++)
            try_in(roots[i] && *roots[i] ? roots[i] : NULL, folders[j], name);
}

/* Before CUDA 12, the name had the minor version too. */
static void try_major(int major)
{
    char name[32];

    snprintf(name, sizeof name, "libcupti.so.%d", major);
    if (major * RELEASE_MAJOR > LAST_OF_11) {
        try_everywhere(name);
        return;
    }
    for (int release = LAST_OF_11; release >= OLDEST_RELEASE; release -= RELEASE_MINOR) {
        snprintf(name, sizeof name, "libcupti.so.11.%d", release % RELEASE_MAJOR / RELEASE_MINOR);
        try_everywhere(name);
    }
}

static int survey_module(struct dl_phdr_info *module, size_t size, void *context)
{
    static const char runtime[] = "/libcudart", cupti[] = "/libcupti";
    const char *name = strrchr(module->dlpi_name, '/');
    const char *version = name ? strstr(name, ".so.") : NULL;

    (void)size;
    (void)context;
    if (name && strncmp(name, cupti, strlen(cupti)) == 0)
        snprintf(found_path, sizeof found_path, "%s", module->dlpi_name);
    if (name && strncmp(name, runtime, strlen(runtime)) == 0) {
        snprintf(runtime_folder, sizeof runtime_folder, "%.*s", (int)(name - module->dlpi_name),
                 module->dlpi_name);
        runtime_major = version ? (int)strtol(version + strlen(".so."), NULL, 10) : 0;
    }
    return 0;
}

static void search(void)
{
    const int oldest = OLDEST_RELEASE / RELEASE_MAJOR, newest = driver_release / RELEASE_MAJOR;
    const char *chosen = getenv("VIGIL_CUPTI");

    is_chosen = chosen && *chosen;
    if (is_chosen) {
        snprintf(found_path, sizeof found_path, "%s", chosen);
        if (!try_path())
            library_refuse(true, "libcupti was not found (%s). Correct VIGIL_CUPTI.", dlerror());
        return;
    }
    /* A process has room for one CUPTI at work, so the program's own is the only choice. */
    dl_iterate_phdr(survey_module, NULL);
    if (*found_path && try_path())
        return;
    if (runtime_major >= oldest && runtime_major <= newest)
        try_major(runtime_major);
    for (int major = newest; major >= oldest; major--)
        try_major(major);
    library_refuse(
        false,
        "libcupti was not found in the loader's path, CUDA_HOME or /usr/local/cuda, in a "
        "version up to the driver's CUDA %d. Install it, or set VIGIL_CUPTI to its path.",
        newest);
}

const char *library_error_name(CUptiResult result)
{
    const char *name = NULL;

    return cuda.cuptiGetResultString(result, &name) == CUPTI_SUCCESS && name ? name : "an error";
}

PLUGIN_EXPORT int InitializeInjection(void);

/* It always reports success, since the program is to run whatever becomes of the profile. */
int InitializeInjection(void)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;

    if (atomic_flag_test_and_set(&is_done) || !plugin_connect(PLUGIN_CUDA))
        return 1;
    if (find_driver())
        search();
    else
        library_refuse(true, "there is no working NVIDIA driver (libcuda.so.1); see nvidia-smi.");
    if (is_tracing)
        calls_enable();
    else
        plugin_warn("CUDA is not profiled, because %s", first_refusal);
    if (is_tracing && cuda.version / MAJOR_UNIT > NEWEST_KNOWN_MAJOR)
        plugin_warn("%s is from CUDA %u, and Vigil knows CUDA up to %d. It reads only the fields "
                    "that have kept their place so far.",
                    cuda.path, cuda.version / MAJOR_UNIT, NEWEST_KNOWN_MAJOR);
    dlerror(); /* The program must not find one of the search's. */
    return 1;
}
