// One memory-bound kernel and one compute-bound kernel.

#include "check.h"

// Far more than any cache holds, so that all of it reaches DRAM.
constexpr size_t BYTES = 1 << 30, VECTORS = BYTES / sizeof(float4);
// More launches of one kernel than gpulap measures.
constexpr int LAUNCHES = 10;

__global__ void copy_vectors(float4 *to, const float4 *from) {
    size_t index = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    to[index] = from[index];
}

__global__ void multiply(float4 *values, float factor) {
    size_t index = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    float4 v = values[index];
#pragma unroll 32
    for (int i = 0; i < 4096; i++) {
        v = {v.x * factor + 1, v.y * factor + 1, v.z * factor + 1, v.w * factor + 1};
    }
    values[index] = v;
}

int main() {
    float4 *from, *to, first;
    CHECK(cudaMalloc(&from, BYTES));
    CHECK(cudaMalloc(&to, BYTES));
    CHECK(cudaMemset(from, 0, BYTES));
    for (int i = 0; i < LAUNCHES; i++) copy_vectors<<<VECTORS / 256, 256>>>(to, from);
    for (int i = 0; i < LAUNCHES; i++) multiply<<<8192, 256>>>(to, 1);
    CHECK(cudaMemcpy(&first, to, sizeof first, cudaMemcpyDefault));
    // A replay that did not restore memory would add too often.
    if (first.x != LAUNCHES * 4096) {
        fprintf(stderr, "the result is wrong: %f\n", first.x);
        return 1;
    }
}
