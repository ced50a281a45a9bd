// Runs three kernels on two streams. It prints JSON: how long its own events say that each run of
// `spin` took, and how many of its results are wrong.

#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

enum { COUNT = 1 << 16, GROUP = 256, ADDITIONS = 1000, SPINS = 10, NO_GPU = 77 };

#define CHECK(call) check(call, #call)

static void check(hipError_t error, const char *call) {
    if (error == hipSuccess) return;
    fprintf(stderr, "%s failed: %s\n", call, hipGetErrorString(error));
    exit(1);
}

__host__ __device__ static uint32_t scramble(uint32_t value, int rounds) {
    for (int i = 0; i < rounds; i++) value = (value ^ value >> 15) * 0x2c1b3c6d + 1;
    return value;
}

__global__ void number(uint32_t *values) {
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    values[index] = index;
}

template <int amount>
__global__ void add(uint32_t *values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

// Long enough that the events' own cost is a small part of what they measure.
__global__ void spin(uint32_t *value, int rounds) {
    *value = scramble(*value, rounds);
}

static float timed_spin_ms(uint32_t *value, int rounds, hipStream_t stream) {
    hipEvent_t start, stop;
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&stop));
    CHECK(hipEventRecord(start, stream));
    spin<<<1, 1, 0, stream>>>(value, rounds);
    CHECK(hipEventRecord(stop, stream));
    CHECK(hipEventSynchronize(stop));
    float ms;
    CHECK(hipEventElapsedTime(&ms, start, stop));
    CHECK(hipEventDestroy(start));
    CHECK(hipEventDestroy(stop));
    return ms;
}

int main() {
    int devices = 0;
    if (hipGetDeviceCount(&devices) != hipSuccess || devices == 0) return NO_GPU;
    hipStream_t adding, spinning;
    CHECK(hipStreamCreate(&adding));
    CHECK(hipStreamCreate(&spinning));
    uint32_t *values;
    CHECK(hipMalloc(&values, COUNT * sizeof *values));

    number<<<COUNT / GROUP, GROUP, 0, adding>>>(values);
    for (int i = 0; i < ADDITIONS; i++) add<3><<<COUNT / GROUP, GROUP, 0, adding>>>(values);
    CHECK(hipStreamSynchronize(adding));

    const int rounds = 500000;
    printf("{\"spin_ms\": [");
    for (int i = 0; i < SPINS; i++) {
        printf("%s%f", i ? ", " : "", timed_spin_ms(values, rounds, spinning));
    }

    std::vector<uint32_t> results(COUNT);
    CHECK(hipMemcpy(results.data(), values, COUNT * sizeof *values, hipMemcpyDeviceToHost));
    CHECK(hipFree(values));
    int wrong = 0;
    for (uint32_t i = 0; i < COUNT; i++) {
        wrong += results[i] != scramble(i + 3 * ADDITIONS, i == 0 ? SPINS * rounds : 0);
    }
    printf("], \"wrong\": %d}\n", wrong);
}
