/* The two functions by which an ICD loader takes in a layer. */
#include "agent/gpu/opencl.h"

#include <CL/cl_layer.h>
#include <stdlib.h>
#include <string.h>

cl_icd_dispatch next;

static cl_int get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint room,
                             cl_device_id *devices, cl_uint *count)
{
    const cl_int status = next.clGetDeviceIDs(platform, type, room, devices, count);

    if (status == CL_DEVICE_NOT_FOUND)
        plugin_tell(GPU_NO_DEVICE, 0);
    return status;
}

static cl_context
create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                         void (*notify)(const char *, const void *, size_t, void *), void *data,
                         cl_int *status)
{
    cl_int own_status = CL_SUCCESS;

    status = status ? status : &own_status;

    cl_context context = next.clCreateContextFromType(properties, type, notify, data, status);

    if (!context && *status == CL_DEVICE_NOT_FOUND)
        plugin_tell(GPU_NO_DEVICE, 0);
    return context;
}

static void flush(bool is_abrupt)
{
    if (!is_abrupt && !plugin_is_forked())
        queues_each(queue_sweep);
}

static void flush_at_exit(void)
{
    flush(false);
}

PLUGIN_EXPORT cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *value, size_t *size)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    static const char title[] = "Vigil";
    const bool is_version = name == CL_LAYER_API_VERSION;
    const size_t needed = is_version ? sizeof version : sizeof title;

    if ((!is_version && name != CL_LAYER_NAME) || (value && room < needed))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, is_version ? (const void *)&version : title, needed);
    if (size)
        *size = needed;
    return CL_SUCCESS;
}

PLUGIN_EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *below, cl_uint *own_count,
                                 const cl_icd_dispatch **own)
{
    /* The loader passes on what is NULL in a table. A second loader in the process, such as a
     * Python package's own, gets the empty one, since there is only one `next`. */
    static const cl_icd_dispatch empty;
    static cl_icd_dispatch layer;
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    const cl_uint known = sizeof layer / sizeof(void *);

    if (!below || !own_count || !own)
        return CL_INVALID_VALUE;
    *own_count = count < known ? count : known;
    *own = &empty;
    if (atomic_flag_test_and_set(&is_taken)) {
        if (host)
            plugin_warn("The program uses two OpenCL loaders, and only the first is profiled.");
    } else if (plugin_connect(PLUGIN_OPENCL)) {
        memcpy(&next, below, *own_count * sizeof(void *));
        layer.clGetDeviceIDs = get_device_ids;
        layer.clCreateContextFromType = create_context_from_type;
        queues_hook(&layer);
        commands_hook(&layer);
        enqueue_hook(&layer);
        host->on_leaving(PLUGIN_OPENCL, flush);
        /* The drivers are loaded by now, so this runs before their destructors. */
        atexit(flush_at_exit);
        *own = &layer;
    }
    return CL_SUCCESS;
}
