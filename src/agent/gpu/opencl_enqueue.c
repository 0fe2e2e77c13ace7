/* The calls that put work in a queue. Each passes its arguments on, and looks at them only once the
 * driver has accepted them. Transfers have the names that CUDA's have: H is the host, D a buffer on
 * the device and A an image. */
#include "agent/gpu/opencl.h"

enum { MAX_KERNEL_NAME = 1024 };

#define WAIT_PARAMETERS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define UNPACK(...) __VA_ARGS__

/* Defines the layer's clEnqueueCALL. `description` runs after a success, with `launch` in scope. */
#define WRAP(call, parameters, arguments, description)                                          \
    static cl_int enqueue##call(cl_command_queue queue, UNPACK parameters, WAIT_PARAMETERS)     \
    {                                                                                           \
        struct launch launch;                                                                   \
                                                                                                \
        launch_begin(&launch, queue, event);                                                    \
                                                                                                \
        const cl_int status =                                                                   \
            next.clEnqueue##call(queue, UNPACK arguments, wait_count, wait_list, launch.event); \
                                                                                                \
        if (launch_returned(&launch, status))                                                   \
            (description);                                                                      \
        return status;                                                                          \
    }

static void report(struct launch *launch, enum work_kind kind, const char *name, uint64_t bytes,
                   cl_bool is_blocking)
{
    launch->work.kind = kind;
    launch->work.bytes = bytes;
    launch->name = name;
    launch->is_blocking = is_blocking;
    launch_report(launch);
}

/* As in CUDA, the grid counts groups. Where the driver chooses their size, it counts items. */
static void report_kernel(struct launch *launch, cl_kernel kernel, cl_uint dimensions,
                          const size_t *global, const size_t *local)
{
    char name[MAX_KERNEL_NAME] = "kernel with a name over 1 KiB";

    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    for (cl_uint i = 0; i < 3; i++) {
        const size_t items = i >= dimensions ? 1 : global ? global[i] : 0;
        const size_t block = !local ? 0 : i < dimensions ? local[i] : 1;

        launch->work.grid[i] = block ? (items + block - 1) / block : items;
        launch->work.block[i] = (uint32_t)block;
    }
    report(launch, WORK_KERNEL, name, 0, false);
}

static uint64_t volume(const size_t *region)
{
    return region[0] * region[1] * region[2];
}

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
    size_t pixel = 0;

    next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof pixel, &pixel, NULL);
    return pixel * volume(region);
}

#define COPY(name, bytes, is_blocking) report(&launch, WORK_COPY, name, bytes, is_blocking)
#define FILL(bytes) report(&launch, WORK_FILL, "memset", bytes, false)
#define OTHER(name, is_blocking) report(&launch, WORK_OTHER, name, 0, is_blocking)

/* clang-format off */
WRAP(NDRangeKernel,
     (cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global,
      const size_t *local),
     (kernel, dimensions, offset, global, local),
     report_kernel(&launch, kernel, dimensions, global, local))
WRAP(Task, (cl_kernel kernel), (kernel), report_kernel(&launch, kernel, 0, NULL, (size_t[]){1}))
WRAP(NativeKernel,
     (void (*function)(void *), void *data, size_t size, cl_uint count, const cl_mem *buffers,
      const void **places),
     (function, data, size, count, buffers, places),
     report(&launch, WORK_KERNEL, "nativeKernel", 0, false))

WRAP(ReadBuffer, (cl_mem from, cl_bool blocks, size_t offset, size_t size, void *to),
     (from, blocks, offset, size, to), COPY("memcpyDtoH", size, blocks))
WRAP(WriteBuffer, (cl_mem to, cl_bool blocks, size_t offset, size_t size, const void *from),
     (to, blocks, offset, size, from), COPY("memcpyHtoD", size, blocks))
WRAP(CopyBuffer, (cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size),
     (from, to, from_offset, to_offset, size), COPY("memcpyDtoD", size, false))
WRAP(FillBuffer, (cl_mem to, const void *pattern, size_t pattern_size, size_t offset, size_t size),
     (to, pattern, pattern_size, offset, size), FILL(size))

#define RECTANGLE_PARAMETERS                                                              \
    const size_t *origin, const size_t *other_origin, const size_t *region, size_t row,   \
    size_t slice, size_t other_row, size_t other_slice
#define RECTANGLE origin, other_origin, region, row, slice, other_row, other_slice

WRAP(ReadBufferRect, (cl_mem from, cl_bool blocks, RECTANGLE_PARAMETERS, void *to),
     (from, blocks, RECTANGLE, to), COPY("memcpyDtoH", volume(region), blocks))
WRAP(WriteBufferRect, (cl_mem to, cl_bool blocks, RECTANGLE_PARAMETERS, const void *from),
     (to, blocks, RECTANGLE, from), COPY("memcpyHtoD", volume(region), blocks))
WRAP(CopyBufferRect, (cl_mem from, cl_mem to, RECTANGLE_PARAMETERS),
     (from, to, RECTANGLE), COPY("memcpyDtoD", volume(region), false))

WRAP(ReadImage,
     (cl_mem from, cl_bool blocks, const size_t *origin, const size_t *region, size_t row,
      size_t slice, void *to),
     (from, blocks, origin, region, row, slice, to),
     COPY("memcpyAtoH", image_bytes(from, region), blocks))
WRAP(WriteImage,
     (cl_mem to, cl_bool blocks, const size_t *origin, const size_t *region, size_t row,
      size_t slice, const void *from),
     (to, blocks, origin, region, row, slice, from),
     COPY("memcpyHtoA", image_bytes(to, region), blocks))
WRAP(CopyImage,
     (cl_mem from, cl_mem to, const size_t *origin, const size_t *to_origin, const size_t *region),
     (from, to, origin, to_origin, region), COPY("memcpyAtoA", image_bytes(from, region), false))
WRAP(CopyImageToBuffer,
     (cl_mem from, cl_mem to, const size_t *origin, const size_t *region, size_t offset),
     (from, to, origin, region, offset), COPY("memcpyAtoD", image_bytes(from, region), false))
WRAP(CopyBufferToImage,
     (cl_mem from, cl_mem to, size_t offset, const size_t *origin, const size_t *region),
     (from, to, offset, origin, region), COPY("memcpyDtoA", image_bytes(to, region), false))
WRAP(FillImage, (cl_mem to, const void *colour, const size_t origin[3], const size_t region[3]),
     (to, colour, origin, region), FILL(image_bytes(to, region)))

WRAP(SVMMemcpy, (cl_bool blocks, void *to, const void *from, size_t size),
     (blocks, to, from, size), COPY("memcpySVM", size, blocks))
WRAP(SVMMemFill, (void *to, const void *pattern, size_t pattern_size, size_t size),
     (to, pattern, pattern_size, size), FILL(size))

/* Whether these move any bytes is up to the driver, so they have no bandwidth. */
WRAP(SVMMap, (cl_bool blocks, cl_map_flags flags, void *memory, size_t size),
     (blocks, flags, memory, size), OTHER("map", blocks))
WRAP(SVMUnmap, (void *memory), (memory), OTHER("unmap", false))
WRAP(UnmapMemObject, (cl_mem object, void *memory), (object, memory), OTHER("unmap", false))
WRAP(MigrateMemObjects, (cl_uint count, const cl_mem *objects, cl_mem_migration_flags flags),
     (count, objects, flags), OTHER("migrate", false))
WRAP(SVMMigrateMem,
     (cl_uint count, const void **places, const size_t *sizes, cl_mem_migration_flags flags),
     (count, places, sizes, flags), OTHER("migrate", false))
/* clang-format on */

static void *enqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                              cl_map_flags flags, size_t offset, size_t size, WAIT_PARAMETERS,
                              cl_int *status)
{
    struct launch launch;

    launch_begin(&launch, queue, event);

    void *memory = next.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, wait_count,
                                           wait_list, launch.event, status);

    if (launch_returned(&launch, memory ? CL_SUCCESS : CL_MAP_FAILURE))
        OTHER("map", blocks);
    return memory;
}

static void *enqueueMapImage(cl_command_queue queue, cl_mem image, cl_bool blocks,
                             cl_map_flags flags, const size_t *origin, const size_t *region,
                             size_t *row, size_t *slice, WAIT_PARAMETERS, cl_int *status)
{
    struct launch launch;

    launch_begin(&launch, queue, event);

    void *memory = next.clEnqueueMapImage(queue, image, blocks, flags, origin, region, row, slice,
                                          wait_count, wait_list, launch.event, status);

    if (launch_returned(&launch, memory ? CL_SUCCESS : CL_MAP_FAILURE))
        OTHER("map", blocks);
    return memory;
}

#define HOOK(call) layer->clEnqueue##call = enqueue##call

void enqueue_hook(cl_icd_dispatch *layer)
{
    HOOK(NDRangeKernel);
    HOOK(Task);
    HOOK(NativeKernel);
    HOOK(ReadBuffer);
    HOOK(WriteBuffer);
    HOOK(CopyBuffer);
    HOOK(FillBuffer);
    HOOK(ReadBufferRect);
    HOOK(WriteBufferRect);
    HOOK(CopyBufferRect);
    HOOK(ReadImage);
    HOOK(WriteImage);
    HOOK(CopyImage);
    HOOK(CopyImageToBuffer);
    HOOK(CopyBufferToImage);
    HOOK(FillImage);
    HOOK(SVMMemcpy);
    HOOK(SVMMemFill);
    HOOK(SVMMap);
    HOOK(SVMUnmap);
    HOOK(UnmapMemObject);
    HOOK(MigrateMemObjects);
    HOOK(SVMMigrateMem);
    HOOK(MapBuffer);
    HOOK(MapImage);
}
