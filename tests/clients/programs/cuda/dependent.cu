// Kernels that start early and wait for the one before, on a stream and in a graph, beside two
// branches of a graph that really overlap. It needs compute capability 9.0.
#include "check.h"

__device__ void churn(float *values) {
    float value = threadIdx.x;
    for (int k = 0; k < 90000; k++) value = value * 0.999f + 0.25f;
    values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

template <int PLACE>
__global__ void heavy(float *values) {
    asm volatile("griddepcontrol.launch_dependents;");
    churn(values);
}

template <int PLACE>
__global__ void light(float *values) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
    values[threadIdx.x] += 1;
}

template <int SIDE>
__global__ void branch(float *values) {
    churn(values + 1024 * SIDE);
}

template <int PLACE>
void launch_pair(cudaStream_t stream, float *values) {
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(1), dim3(32), 0, stream, &early, 1};
    heavy<PLACE><<<32, 32, 0, stream>>>(values);
    CHECK(cudaLaunchKernelEx(&config, light<PLACE>, values));
}

int main() {
    float *values;
    cudaStream_t stream, side;
    cudaEvent_t event;
    CHECK(cudaMalloc(&values, 1 << 20));
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamCreate(&side));
    CHECK(cudaEventCreate(&event));
    for (int i = 0; i < 100; i++) launch_pair<0>(stream, values);

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_pair<1>(stream, values);
    CHECK(cudaEventRecord(event, stream));
    CHECK(cudaStreamWaitEvent(side, event));
    branch<0><<<32, 32, 0, stream>>>(values);
    branch<1><<<32, 32, 0, side>>>(values);
    CHECK(cudaEventRecord(event, side));
    CHECK(cudaStreamWaitEvent(stream, event));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    for (int i = 0; i < 100; i++) CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaDeviceSynchronize());
}
