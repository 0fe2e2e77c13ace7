/* The plug-in's entry, and its search for libcupti. */
#include "agent/gpu/cuda_plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

/* From CUDA 11.2 on, each version of a record has only added fields at its end. Versions from CUDA
 * 13 on read as xxyyzz. */
enum { OLDEST_VERSION = 15, OLDEST_MAJOR = 11, MAJOR_UNIT = 10000 };
enum { OWN_MAJOR = CUPTI_API_VERSION / MAJOR_UNIT };

struct cuda_library cuda;

static char found_path[PATH_MAX], runtime_folder[PATH_MAX];

/* A process has room for one CUPTI, so the program's own comes first. */
static int survey_module(struct dl_phdr_info *module, size_t size, void *context)
{
    const char *name = strrchr(module->dlpi_name, '/');

    (void)size;
    (void)context;
    if (name && strncmp(name, "/libcupti.so", strlen("/libcupti.so")) == 0)
        snprintf(found_path, sizeof found_path, "%s", module->dlpi_name);
    if (name && strncmp(name, "/libcudart", strlen("/libcudart")) == 0)
        snprintf(runtime_folder, sizeof runtime_folder, "%.*s", (int)(name - module->dlpi_name),
                 module->dlpi_name);
    return 0;
}

static void *open_in(const char *root, const char *folder)
{
    for (int major = OWN_MAJOR + 1; root && major >= OLDEST_MAJOR; major--) {
        snprintf(found_path, sizeof found_path, "%s%slibcupti.so.%d", root, folder, major);

        void *library = dlopen(found_path, RTLD_NOW);

        if (library)
            return library;
    }
    return NULL;
}

static void *search(void)
{
    static const char *const folders[] = {"/", "/lib64/", "/extras/CUPTI/lib64/"};
    const char *const roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), BUILT_WITH_TOOLKIT,
                                 "/usr/local/cuda"};
    void *library = NULL;

    dl_iterate_phdr(survey_module, NULL);
    if (*found_path)
        return dlopen(found_path, RTLD_NOW);
    /* pip lays out the toolkit in one folder, or before CUDA 13 in one for each part. */
    if (*runtime_folder && !(library = open_in(runtime_folder, "/")))
        library = open_in(runtime_folder, "/../../cuda_cupti/lib/");
    library = library ? library : open_in("", "");
    for (size_t i = 0; !library && i < sizeof roots / sizeof *roots; i++)
        for (size_t j = 0; !library && j < sizeof folders / sizeof *folders; j++)
            library = open_in(roots[i], folders[j]);
    return library;
}

static bool bind(void *library, const char *name, void *pointer)
{
    void *function = library ? dlsym(library, name) : NULL;

    memcpy(pointer, (const void *)&function, sizeof function);
    return function;
}

#define BIND_CUPTI(name) &&bind(library, #name, (void *)&cuda.name)
#define BIND_DRIVER(name) &&bind(driver, #name, (void *)&cuda.name)

bool library_open(void)
{
    const char *chosen = getenv("VIGIL_CUPTI");
    const bool is_chosen = chosen && *chosen;
    void *library = is_chosen ? dlopen(chosen, RTLD_NOW) : search();

    if (!library) {
        plugin_warn("CUDA is not profiled, because libcupti was not found (%s). Install the "
                    "toolkit's CUPTI, or set VIGIL_CUPTI to its path.",
                    is_chosen ? dlerror() : "in the loader's path, CUDA_HOME or /usr/local/cuda");
        return false;
    }
    if (is_chosen)
        snprintf(found_path, sizeof found_path, "%s", chosen);

    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    const bool can_trace = true TRACING_FUNCTIONS(BIND_CUPTI);

    cuda.path = found_path;
    cuda.can_count = true COUNTING_FUNCTIONS(BIND_CUPTI);
    cuda.has_driver = true DRIVER_FUNCTIONS(BIND_DRIVER);
    if (!can_trace || cuda.cuptiGetVersion(&cuda.version) != CUPTI_SUCCESS ||
        cuda.version < OLDEST_VERSION) {
        plugin_warn("CUDA is not profiled, because %s is not the CUPTI of CUDA 11.2 or later. Set "
                    "VIGIL_CUPTI to the path of one that is.",
                    cuda.path);
        return false;
    }
    if (cuda.version / MAJOR_UNIT > OWN_MAJOR)
        plugin_warn(
            "%s is from CUDA %u, and Vigil was built with CUDA %d. It reads only the fields "
            "that have kept their place so far; build it again to be sure of them.",
            cuda.path, cuda.version / MAJOR_UNIT, OWN_MAJOR);
    return true;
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
    if (library_open() && calls_subscribe()) {
        if (activity_start())
            calls_enable();
        else
            calls_unsubscribe();
    }
    dlerror(); /* The program must not find one of the search's. */
    return 1;
}
