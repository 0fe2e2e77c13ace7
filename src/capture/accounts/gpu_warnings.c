/* Says why a GPU profile is empty or incomplete, from the libraries that the program loaded and
 * what the plug-ins reported. */
#include "capture/accounts/gpu.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "capture/launch.h"

#include <glob.h>
#include <unistd.h>

void gpu_note_module(struct capture *capture, const struct process *process, const char *path)
{
    struct gpu *gpu = capture->gpu;
    const char *name = path_last_part(path);
    const bool is_opencl = text_starts_with(name, "libOpenCL");

    if (!gpu)
        return;

    struct gpu_evidence *evidence = &gpu->apis[is_opencl ? PLUGIN_OPENCL : PLUGIN_CUDA];

    gpu->has_agent = true;
    evidence->has_runtime |= text_starts_with(name, "libcudart");
    if (!*evidence->user && (is_opencl || text_starts_with(name, "libcuda.so")))
        memcpy(evidence->user, process->name, NAME_SIZE);
}

static bool exists(const char *pattern)
{
    glob_t found;
    const bool is_found = glob(pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &found) == 0;

    globfree(&found);
    return is_found;
}

static bool has_plugin(const char *name)
{
    char *agent = find_agent(NULL);
    char *path =
        agent ? xasprintf("%.*s%s", (int)(path_last_part(agent) - agent), agent, name) : NULL;
    const bool is_there = !path || access(path, R_OK) == 0;

    free(agent);
    free(path);
    return is_there;
}

static bool has_opencl_driver(void)
{
    const char *chosen = getenv("OCL_ICD_VENDORS");
    char *pattern = xasprintf("%s/*.icd", chosen && *chosen ? chosen : "/etc/OpenCL/vendors");
    const bool is_there =
        exists(pattern) || getenv("OCL_ICD_FILENAMES") || (chosen && *chosen && !is_folder(chosen));

    free(pattern);
    return is_there;
}

static bool has_nvidia_driver(void)
{
    return exists("{/proc/driver/nvidia/version,/dev/nvidiactl,/dev/dxg,/dev/nvmap}");
}

static const char *late_start_hint(const struct capture *capture)
{
    return capture->mode == STARTED_BY_LIBRARY
               ? " Call vigil_start or vigil_flags before the first CUDA or OpenCL call."
               : "";
}

static void explain_absent_opencl(struct capture *capture, const char *user)
{
    if (!has_plugin(OPENCL_PLUGIN_NAME))
        capture_warn(capture, "OpenCL",
                     "%s loaded OpenCL, but Vigil was built without " OPENCL_PLUGIN_NAME
                     ". Install the OpenCL headers (opencl-c-headers) and run make again.",
                     user);
    else if (!has_opencl_driver())
        capture_warn(capture, "OpenCL",
                     "%s loaded OpenCL, but no OpenCL driver is installed. Install your GPU's, or "
                     "pocl-opencl-icd to run kernels on the CPU.",
                     user);
    else
        capture_warn(
            capture, "OpenCL",
            "%s loaded OpenCL, but the loader never took in Vigil's layer: no call was made, no "
            "driver offered a platform, or this libOpenCL lacks layers (ocl-icd has them since "
            "2.3).%s",
            user, late_start_hint(capture));
}

static void explain_absent_cuda(struct capture *capture, const char *user)
{
    if (!has_plugin(CUDA_PLUGIN_NAME))
        capture_warn(capture, "CUDA",
                     "%s loaded CUDA, but Vigil was built without " CUDA_PLUGIN_NAME
                     ". Put the nvcc of CUDA 12 or later in PATH and run make again.",
                     user);
    else if (!has_nvidia_driver())
        capture_warn(
            capture, "CUDA",
            "%s loaded libcuda, but there is no CUDA device: NVIDIA's kernel driver is not "
            "running, or this container has no GPU (docker run --gpus all).",
            user);
    else
        capture_warn(
            capture, "CUDA",
            "%s loaded libcuda, but the driver never loaded Vigil's plug-in: cuInit was not "
            "called, or it failed (does nvidia-smi show a device?).%s",
            user, late_start_hint(capture));
}

static void explain_idle_api(struct capture *capture, enum plugin plugin)
{
    const struct gpu_evidence *evidence = &capture->gpu->apis[plugin];
    const char *api = gpu_api_name((enum gpu_api)plugin);

    if (!evidence->is_ready && plugin == PLUGIN_OPENCL)
        explain_absent_opencl(capture, evidence->user);
    else if (!evidence->is_ready)
        explain_absent_cuda(capture, evidence->user);
    else if (evidence->lacks_device)
        capture_warn(capture, api, "%s found no %s device%s, so there is no GPU work to show.",
                     evidence->user, api,
                     plugin == PLUGIN_OPENCL ? " of the kind that it asked for (clinfo lists them)"
                                             : " (see nvidia-smi and CUDA_VISIBLE_DEVICES)");
    else
        capture_warn(capture, api,
                     "%s set up %s but launched no GPU work: no kernel, copy or fill.",
                     evidence->user, api);
}

static void explain_no_api(struct capture *capture)
{
    if (!capture->gpu->has_agent)
        capture_warn(capture, "no gpu",
                     "There is no GPU profile, because it needs Vigil's agent in the program%s.",
                     capture->mode == STARTED_BY_ATTACH
                         ? ", and an attached process has none. Use `vigil run`"
                         : " (not with --no-agent, or a static, setuid or sanitized program)");
    else if (capture->gpu->apis[PLUGIN_CUDA].has_runtime && !has_nvidia_driver())
        capture_warn(capture, "no gpu",
                     "The program uses CUDA, but this machine has no NVIDIA driver (libcuda.so.1), "
                     "so there is no GPU work to show.");
    else
        capture_warn(capture, "no gpu",
                     "No GPU work was seen: the program loaded neither CUDA's driver nor OpenCL.%s",
                     has_nvidia_driver() ? ""
                                         : " If it uses CUDA: this machine has no NVIDIA driver "
                                           "(libcuda.so.1).");
}

static void warn_of_count(struct capture *capture, enum plugin plugin, int64_t count,
                          const char *what)
{
    const char *api = gpu_api_name((enum gpu_api)plugin);
    char *topic = xasprintf("%s %s", api, what);

    if (count > 0)
        capture_warn(capture, topic, "%s %s %s %s", format_count(count).text, api,
                     count == 1 ? "operation is" : "operations are", what);
    free(topic);
}

static void explain_gaps(struct capture *capture, enum plugin plugin)
{
    const struct gpu_evidence *evidence = &capture->gpu->apis[plugin];
    const bool is_cuda = plugin == PLUGIN_CUDA;

    warn_of_count(capture, plugin, evidence->untimed,
                  is_cuda ? "missing: CUPTI gave no times, as for work that has not finished when "
                            "the program or the recording ends."
                          : "missing: the driver gave no times, as for a command that failed or a "
                            "queue that was made through an extension.");
    warn_of_count(capture, plugin, evidence->dropped, "missing: CUPTI ran out of buffer space.");
    warn_of_count(capture, plugin, evidence->unreported - evidence->dropped,
                  is_cuda ? "missing: launched, but not reported before the process or the "
                            "recording ended. That also happens if the program takes over CUPTI's "
                            "buffers for a profiler of its own."
                          : "missing: queued, but not finished when the process or the recording "
                            "ended.");
    warn_of_count(capture, plugin, evidence->without_stack,
                  "under " FRAME_LOST ": the launching call was not seen, or was long past.");
}

static void explain_uncounted(struct capture *capture)
{
    const struct gpu_evidence *cuda = &capture->gpu->apis[PLUGIN_CUDA];

    if (capture->gpu->apis[PLUGIN_OPENCL].uncounted)
        capture_warn(capture, "OpenCL instructions",
                     "OpenCL has no way to count instructions, so that column is empty for its "
                     "kernels: --gpu-instructions needs CUDA.");
    if (cuda->uncounted && !cuda->is_explained)
        capture_warn(capture, "CUDA instructions",
                     "%s CUDA %s no instruction count: CUPTI gives none for a node of a graph, "
                     "while a stream is being captured, or for code that it cannot patch.",
                     format_count(cuda->uncounted).text,
                     cuda->uncounted == 1 ? "kernel has" : "kernels have");
}

void gpu_explain(struct capture *capture)
{
    const struct gpu *gpu = capture->gpu;
    bool is_used = false, is_known = false;

    if (!gpu)
        return;
    for (enum plugin plugin = 0; plugin < PLUGIN_LIMIT; plugin++)
        is_used |= gpu->apis[plugin].operations > 0;
    for (enum plugin plugin = 0; plugin < PLUGIN_LIMIT; plugin++) {
        const struct gpu_evidence *evidence = &gpu->apis[plugin];
        const bool is_idle = !evidence->operations && !evidence->untimed && !evidence->unreported;

        /* Libraries such as hwloc, and NVIDIA's OpenCL, load an API that the program never uses. */
        if (is_idle && !is_used && *evidence->user && !evidence->is_explained)
            explain_idle_api(capture, plugin);
        explain_gaps(capture, plugin);
        is_known |= *evidence->user || !is_idle;
    }
    if (!is_known)
        explain_no_api(capture);
    if (capture->options.gpu_instructions)
        explain_uncounted(capture);
}
