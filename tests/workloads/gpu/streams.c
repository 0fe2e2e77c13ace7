/* streams MODE [DIR]: CUDA work with exact durations, for the doubles of the driver and of CUPTI.
 */
#include "double.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>
#include <vigil.h>

#define OK(call) CHECK((call) == CUDA_SUCCESS)
#define STREAM(id) ((CUstream)(uintptr_t)(id))

static struct CUfunc_st saxpy = {"_ZN4math5saxpyIfEEvPT_", 2 * MS, 1000},
                        reduce = {"reduce", 3 * MS, 70}, slow = {"slow", 100 * MS, 1},
                        endless = {"endless", 3600000 * MS, 1}, tiny = {"tiny", 100, 1};
static char **arguments;

static NAMED int by_driver(CUfunction kernel, unsigned grid, int stream)
{
    const int result = cuLaunchKernel(kernel, grid, 1, 1, 128, 1, 1, 0, STREAM(stream), NULL, NULL);

    KEEP_FRAME();
    return result;
}

/* As the runtime's cudaLaunchKernel, which is linked into the program. */
static NAMED void by_runtime(CUfunction kernel, int stream)
{
    struct call call;

    double_enter(&call, CUPTI_CB_DOMAIN_RUNTIME_API,
                 CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "cudaLaunchKernel");
    OK(double_leave(&call, by_driver(kernel, 40, stream)));
}

static NAMED void replay(CUgraph graph)
{
    OK(cuGraphLaunch((CUgraphExec)graph, STREAM(14)));
}

static void mixed(void)
{
    CUgraph graph;

    OK(cuInit(0));
    OK(cuMemcpyHtoD(0, NULL, 8 * MS));
    vigil_phase("solve");
    for (int i = 0; i < 10; i++) {
        by_runtime(&saxpy, 13);
        OK(by_driver(&reduce, 1, 14));
    }
    CHECK(by_driver(&reduce, 0, 14) == CUDA_ERROR_INVALID_VALUE);
    vigil_phase(NULL);
    OK(cuMemcpyPeerAsync(0, NULL, 0, NULL, 16 * MS, STREAM(13)));
    OK(cuStreamBeginCapture(STREAM(14), CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemsetD8Async(0, 0, 8000, STREAM(14)));
    by_runtime(&reduce, 14);
    by_runtime(&saxpy, 14);
    OK(cuStreamEndCapture(STREAM(14), &graph));
    for (int i = 0; i < 3; i++)
        replay(graph);
    by_runtime(&saxpy, 13);
    OK(cuCtxSynchronize());
}

static void plain(void)
{
    OK(cuInit(0));
    for (int i = 0; i < 6; i++)
        by_runtime(&saxpy, 13);
    OK(cuCtxSynchronize());
}

static void killed(void)
{
    plain();
    sleep(1);
    raise(SIGKILL);
}

/* The stream is never idle, so its newest buffer always holds an unfinished record. */
static void killed_while_busy(void)
{
    OK(cuInit(0));
    for (int i = 0; i < 24; i++) {
        by_runtime(&slow, 13);
        usleep(i < 2 ? 0 : 90000);
    }
    by_runtime(&endless, 13);
    sleep(1);
    raise(SIGKILL);
}

static void abrupt(void)
{
    plain();
    _exit(0);
}

static void unfinished(void)
{
    plain();
    by_runtime(&endless, 13);
}

static void forks(void)
{
    int status;

    plain();
    for (int i = 0; i < 2; i++) {
        if (fork() == 0)
            (i ? _exit : exit)(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void many(void)
{
    OK(cuInit(0));
    for (int i = 0; i < 300000; i++)
        by_runtime(&tiny, 13);
    OK(cuCtxSynchronize());
}

static void taken(void)
{
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW);
    __typeof__(cuptiSubscribe) *subscribe = dlsym(cupti, "cuptiSubscribe");
    CUpti_SubscriberHandle handle;

    CHECK(subscribe(&handle, (CUpti_CallbackFunc)abort, NULL) == CUPTI_SUCCESS);
    plain();
    burn(100 * MS);
}

static void idle(void)
{
    cuInit(0);
    CHECK(dlerror() == NULL);
}

static void from_within(void)
{
    CHECK(vigil_start(arguments[2], "--gpu -q") == 0);
    plain();
    CHECK(vigil_stop() == 0);
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct mode modes[] = {
        {"mixed", mixed},
        {"plain", plain},
        {"killed", killed},
        {"killed_while_busy", killed_while_busy},
        {"abrupt", abrupt},
        {"unfinished", unfinished},
        {"forks", forks},
        {"many", many},
        {"taken", taken},
        {"idle", idle},
        {"from_within", from_within},
    };

    arguments = argv;
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
