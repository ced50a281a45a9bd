// A program that sums rows 50 times, so that its output holds the answer before each later launch.
// Compiled by NVRTC it is an edit of that kernel, which EDIT chooses.
#define REORDERS 1
#define DOES_NOTHING 2
#define WRITES_PAST 3
#define READS_PAST 4
#define FAULTS 5
#define RUNS_ONCE 6
#define USES_HALVES 7
#define SHARES 8
#define RACES 9
#define LEAVES_ITS_ARRAY 10

#ifndef EDIT
#define EDIT 0
#endif

#if EDIT == USES_HALVES
#include <cuda_fp16.h>
#elif EDIT == RUNS_ONCE
__device__ bool is_done[4096];
#endif

extern "C" __global__ void rowsum(const float *x, float *y, int n) {
    size_t row = blockIdx.x * blockDim.x + threadIdx.x;
    float even = 0, odd = 0;
#if EDIT == RUNS_ONCE
    if (is_done[row]) return;
    is_done[row] = true;
#endif
#if EDIT == REORDERS
    for (int j = 0; j < n; j += 2) even += x[row * n + j], odd += x[row * n + j + 1];
#elif EDIT == USES_HALVES
    for (int j = 0; j < n; j++) even += __half2float(__float2half(x[row * n + j]));
#else
    for (int j = 0; j < n; j++) even += x[row * n + j];
#endif
#if EDIT == READS_PAST
    // As a prefetch does, it loads a value that it never uses.
    (void)*(const volatile float *)&x[row * n + n];
#endif
#if EDIT >= SHARES
    // Each thread stores its neighbour's sum. Warps that run in step hide a missing barrier.
    // The device itself catches an access past a block's shared memory, but rounds that size up.
    __shared__ float sums[257];
    __syncthreads();
    sums[threadIdx.x] = even;
    if (EDIT != RACES) __syncthreads();
    if (EDIT == LEAVES_ITS_ARRAY) (void)*(const volatile float *)&sums[threadIdx.x + 2];
    y[row ^ 32] = sums[threadIdx.x ^ 32];
#elif EDIT != DOES_NOTHING
    y[EDIT == FAULTS ? row << 22 : row] = even + odd;
#endif
#if EDIT == WRITES_PAST
    y[row + 4096] = even;
#endif
}

#ifndef __CUDACC_RTC__
#include <vector>

#include "check.h"

int main() {
    std::vector<float> host(4096 * 512);
    for (float &value : host) value = rand() / 1e9f - 1;
    float *x, *y;
    CHECK(cudaMalloc(&x, sizeof(float) * host.size()));
    CHECK(cudaMalloc(&y, sizeof(float) * 4096));
    CHECK(cudaMemcpy(x, host.data(), sizeof(float) * host.size(), cudaMemcpyHostToDevice));
    for (int i = 0; i < 50; i++) rowsum<<<16, 256>>>(x, y, 512);
    CHECK(cudaDeviceSynchronize());
}
#endif
