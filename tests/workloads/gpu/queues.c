/* queues MODE [ARGUMENT...]: uses OpenCL in ways whose profile is known, and checks that it sees
 * what it would see alone. Link with -lOpenCL and -lvigil. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "../burn.h"

#include <CL/cl.h>
#include <signal.h>
#include <sys/resource.h>
#include <vigil.h>

#define OK(call) CHECK((call) == CL_SUCCESS)

enum { SIZE = 1 << 20 };

static const char *source = "kernel void bump(global int *v) { v[get_global_id(0)] += 1; }"
                            "kernel void grind(global float *v) {"
                            "    float x = v[get_global_id(0)];"
                            "    for (int i = 0; i < 2000; i++) x = x * 0.5f + 1.0f;"
                            "    v[get_global_id(0)] = x;"
                            "}";

static char **arguments;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel bump, grind;
static cl_mem buffer;
static char bytes[SIZE];

static cl_platform_id find_platform(void)
{
    cl_platform_id platform;

    if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS)
        exit(3);
    return platform;
}

static cl_command_queue new_queue(cl_queue_properties bits)
{
    return clCreateCommandQueueWithProperties(
        context, device, (cl_queue_properties[]){CL_QUEUE_PROPERTIES, bits, 0}, NULL);
}

static void set_up(void)
{
    OK(clGetDeviceIDs(find_platform(), CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SIZE, bytes, NULL);

    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);

    OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    bump = clCreateKernel(program, "bump", NULL);
    grind = clCreateKernel(program, "grind", NULL);
    OK(clSetKernelArg(bump, 0, sizeof(cl_mem), &buffer));
    OK(clSetKernelArg(grind, 0, sizeof(cl_mem), &buffer));
}

static NAMED void launch(cl_command_queue on, cl_kernel kernel, int times, cl_event *event)
{
    while (times-- > 0)
        OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &(size_t){1024}, &(size_t){64}, 0, NULL,
                                  event));
}

static void plain(void)
{
    set_up();
    launch(queue, bump, 7, NULL);
    OK(clFinish(queue));
}

static void show_queue(cl_command_queue shown)
{
    cl_command_queue_properties bits;
    cl_queue_properties list[8] = {0};
    cl_ulong time;
    cl_uint references;
    cl_event event, gate = clCreateUserEvent(context, NULL);
    size_t size;

    OK(clGetCommandQueueInfo(shown, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL));
    OK(clGetCommandQueueInfo(shown, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    printf("bits %lu, list of %zu: %lx %lx\n", bits, size, list[0], list[1]);
    OK(clEnqueueTask(shown, bump, 1, &gate, &event));
    OK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &event));
    printf("%u references while queued, profiling gives %d\n", references,
           clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    OK(clReleaseEvent(event));
    printf("a bad launch gives %d\n",
           clEnqueueNDRangeKernel(shown, bump, 9, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
    OK(clReleaseCommandQueue(shown));
}

/* Prints all that it can learn of five queues, each of which runs one kernel. */
static void inspect(void)
{
    set_up();
    show_queue(queue);
    show_queue(new_queue(CL_QUEUE_PROFILING_ENABLE));
    show_queue(new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
    show_queue(clCreateCommandQueue(context, device, 0, NULL));
    show_queue(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
}

/* Each event holds its queue, so the queue's count shows whether any was leaked. */
static void leaks(void)
{
    enum { DRIVERS_OWN = 10 };
    cl_uint references = 0;
    cl_event event;

    set_up();
    for (int i = 0; i < 100; i++) {
        launch(queue, bump, 1, NULL);
        launch(queue, bump, 1, &event);
        OK(clReleaseEvent(event));
    }
    OK(clFinish(queue));
    OK(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof references, &references,
                             NULL));
    CHECK(references < DRIVERS_OWN);
}

/* Prints the driver's own duration for each of ten kernels. */
static void timed(void)
{
    set_up();
    queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    for (int i = 0; i < 10; i++) {
        cl_ulong start, end;
        cl_event event;

        vigil_phase("one kernel");
        launch(queue, grind, 1, &event);
        OK(clWaitForEvents(1, &event));
        vigil_phase(NULL);
        OK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
        OK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        OK(clReleaseEvent(event));
        printf("%lu\n", end - start);
    }
}

static void transfers(void)
{
    const size_t origin[3] = {0}, region[3] = {16, 8, 1};

    set_up();

    cl_mem other = clCreateBuffer(context, 0, SIZE, NULL, NULL);
    cl_mem image = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8},
                                 &(cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 16, 8}, NULL, NULL);

    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, SIZE, bytes, 0, NULL, NULL));
    OK(clEnqueueCopyBuffer(queue, buffer, other, 0, 0, SIZE / 2, 0, NULL, NULL));
    OK(clEnqueueFillBuffer(queue, buffer, "x", 1, 0, SIZE / 4, 0, NULL, NULL));
    OK(clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL));
    OK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, origin, region, 0, 0, 0, 0, bytes, 0,
                               NULL, NULL));

    char *mapped =
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 8, 0, NULL, NULL, NULL);

    CHECK(mapped && *mapped == 'x' && *bytes == 'x');
    OK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    OK(clFinish(queue));
}

static NAMED void *feed_own_queue(void *unused)
{
    cl_command_queue own = new_queue(0);

    vigil_label("role", "feeder");
    launch(own, bump, 5000, NULL);
    OK(clFinish(own));
    return unused;
}

static void threads(void)
{
    pthread_t feeders[3];

    set_up();
    for (size_t i = 0; i < COUNT(feeders); i++)
        feeders[i] = start_thread(feed_own_queue, NULL, 0);
    join_threads(feeders, COUNT(feeders));
}

/* The kernels of the first phase are held back, and run during the second. */
static void phases(void)
{
    set_up();

    cl_event gate = clCreateUserEvent(context, NULL);

    vigil_phase("first");
    OK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    launch(queue, grind, 3, NULL);
    vigil_phase("second");
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    launch(queue, bump, 2, NULL);
    OK(clFinish(queue));
    vigil_phase("idle");
}

static void killed(void)
{
    plain();
    raise(SIGKILL);
}

static void unfinished(void)
{
    plain();

    cl_event gate = clCreateUserEvent(context, NULL);

    OK(clEnqueueTask(queue, bump, 1, &gate, NULL));
    _exit(0);
}

static void idle(void)
{
    set_up();
}

static void no_device(void)
{
    CHECK(clGetDeviceIDs(find_platform(), CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL) ==
          CL_DEVICE_NOT_FOUND);
}

/* Two recordings, with the same queue. */
static void twice(void)
{
    CHECK(vigil_start(arguments[2], "--gpu -q") == 0);
    plain();
    CHECK(vigil_stop() == 0);
    launch(queue, bump, 100, NULL);
    OK(clFinish(queue));
    CHECK(vigil_start(arguments[2], "--gpu -q") == 0);
    launch(queue, bump, 3, NULL);
    OK(clFinish(queue));
}

static void late(void)
{
    set_up();
    CHECK(vigil_start(arguments[2], "--gpu -q") == 0);
    launch(queue, bump, 3, NULL);
    OK(clFinish(queue));
}

static NAMED void launch_from_depth(int depth, int times)
{
    volatile char frame[400] = {0};

    if (depth > 0)
        launch_from_depth(depth - 1, times);
    else
        launch(queue, bump, times, NULL);
    frame[0]++;
}

/* bench COUNT DEPTH, for bench/gpu.py: launches on a queue with profiling on, from under DEPTH
 * frames of about 400 bytes. Prints the nanoseconds for each launch, by the clock and of this
 * process's CPU time, and the peak resident KiB. */
static void bench(void)
{
    const int count = (int)strtol(arguments[2], NULL, 10), batch = 1000;
    struct rusage used;

    set_up();
    queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    launch(queue, bump, batch, NULL);
    OK(clFinish(queue));

    const int64_t began = clock_ns(CLOCK_MONOTONIC), cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

    for (int done = 0; done < count; done += batch) {
        launch_from_depth((int)strtol(arguments[3], NULL, 10), batch);
        OK(clFinish(queue));
    }
    getrusage(RUSAGE_SELF, &used);
    printf("%ld %ld %ld\n", (clock_ns(CLOCK_MONOTONIC) - began) / count,
           (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu) / count, used.ru_maxrss);
}

int main(int argc, char **argv)
{
    static const struct mode modes[] = {
        {"plain", plain},         {"inspect", inspect},       {"timed", timed},
        {"transfers", transfers}, {"threads", threads},       {"phases", phases},
        {"killed", killed},       {"unfinished", unfinished}, {"idle", idle},
        {"no_device", no_device}, {"twice", twice},           {"late", late},
        {"bench", bench},         {"leaks", leaks},
    };

    CHECK(vigil_flags(&argc, argv, NULL) == 0);
    arguments = argv;
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
