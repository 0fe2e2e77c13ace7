// For `make verify-cuda`: work whose counts are known, on two streams and in a graph. Prints the
// milliseconds that CUDA's own events give for the ten spins. With an argument it ends by SIGKILL.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>
#include <vector>

#define NAMED __attribute__((noipa))
#define OK(call) check(call, __LINE__)

constexpr size_t COUNT = 1 << 20, SIZE = COUNT * sizeof(float);
constexpr unsigned long long SPIN_NANOSECONDS = 20000000;

static void check(cudaError_t result, int line)
{
    if (result == cudaSuccess)
        return;
    std::fprintf(stderr, "line %d: %s\n", line, cudaGetErrorString(result));
    std::exit(3);
}

__device__ static unsigned long long now()
{
    unsigned long long time;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ void spin()
{
    for (const unsigned long long end = now() + SPIN_NANOSECONDS; now() < end;)
        continue;
}

__global__ void add_one(float *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

NAMED void launch_spins(cudaStream_t stream)
{
    for (int i = 0; i < 10; i++)
        spin<<<1, 32, 0, stream>>>();
    OK(cudaGetLastError());
}

NAMED void launch_adds(cudaStream_t stream, float *values, int times)
{
    while (times-- > 0)
        add_one<<<COUNT / 256, 256, 0, stream>>>(values);
    OK(cudaGetLastError());
}

NAMED void launch_graph(cudaGraphExec_t graph, cudaStream_t stream)
{
    for (int i = 0; i < 3; i++)
        OK(cudaGraphLaunch(graph, stream));
}

int main(int argc, char **)
{
    std::vector<float> host(COUNT);
    cudaStream_t first, second;
    cudaEvent_t start, end;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    float *values, milliseconds;

    OK(cudaMalloc(&values, SIZE));
    OK(cudaStreamCreate(&first));
    OK(cudaStreamCreate(&second));
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&end));
    OK(cudaMemcpy(values, host.data(), SIZE, cudaMemcpyHostToDevice));
    OK(cudaMemsetAsync(values, 0, SIZE, second));
    launch_adds(second, values, 1000);

    OK(cudaStreamBeginCapture(second, cudaStreamCaptureModeGlobal));
    launch_adds(second, values, 2);
    OK(cudaStreamEndCapture(second, &graph));
    OK(cudaGraphInstantiate(&runnable, graph));
    launch_graph(runnable, second);
    OK(cudaMemcpy(host.data(), values, SIZE, cudaMemcpyDeviceToHost));

    OK(cudaEventRecord(start, first));
    launch_spins(first);
    OK(cudaEventRecord(end, first));
    OK(cudaDeviceSynchronize());
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    std::printf("%f\n", milliseconds);
    std::fflush(stdout);
    if (argc > 1) {
        sleep(1);
        std::raise(SIGKILL);
    }
    return host[0] == 1006 ? 0 : 4;
}
