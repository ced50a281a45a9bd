// A copy whose data fits the L2 cache. It prints how many bytes one launch reads.

#include "check.h"

// More launches of one kernel than gpulap measures.
constexpr int LAUNCHES = 10;
constexpr int THREADS = 256;

__global__ void copy_vectors(float4 *to, const float4 *from) {
    size_t index = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    to[index] = from[index];
}

int main() {
    int cache_bytes;
    CHECK(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, 0));
    // Both buffers fit, even where each half of the cache keeps its own copy of a line.
    int blocks = cache_bytes / 16 / (THREADS * sizeof(float4));
    size_t bytes = blocks * THREADS * sizeof(float4);
    float4 *from, *to;
    CHECK(cudaMalloc(&from, bytes));
    CHECK(cudaMalloc(&to, bytes));
    CHECK(cudaMemset(from, 1, bytes));
    for (int i = 0; i < LAUNCHES; i++) copy_vectors<<<blocks, THREADS>>>(to, from);
    CHECK(cudaDeviceSynchronize());
    printf("%zu\n", bytes);
}
