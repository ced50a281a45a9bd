// Launches one kernel again and again, on tensors that are carved from one allocation.
//
// Build it with `--pre-include=FILE -DKERNEL=NAME`. It takes gpulap's own --groups, --block,
// --input (COUNTxf32, which may end in =random) and --constant (f32= or i32=). The kernel's
// pointers must come before its other parameters.

#include <string.h>

#include <random>
#include <vector>

#include "check.h"

constexpr int LAUNCHES = 8;
// Each tensor starts at a multiple of 256 bytes, as a framework's allocator places it.
constexpr size_t ALIGNMENT = 256 / sizeof(float);

union Constant {
    float f32;
    int i32;
};

static dim3 parse_shape(const char *text) {
    dim3 shape;
    sscanf(text, "%u,%u,%u", &shape.x, &shape.y, &shape.z);
    return shape;
}

int main(int argc, char **argv) {
    dim3 groups;
    dim3 block;
    std::vector<float> contents;
    std::vector<size_t> offsets;
    std::vector<Constant> constants;
    std::mt19937 random;
    std::normal_distribution<float> normal;
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *flag = argv[i];
        const char *value = argv[i + 1];
        if (strcmp(flag, "--groups") == 0) {
            groups = parse_shape(value);
        } else if (strcmp(flag, "--block") == 0) {
            block = parse_shape(value);
        } else if (strcmp(flag, "--input") == 0 && strstr(value, "xf32")) {
            bool is_random = strstr(value, "=random") != nullptr;
            int count = atoi(value);
            offsets.push_back(contents.size());
            for (int k = 0; k < count; k++) contents.push_back(is_random ? normal(random) : 0.0f);
            contents.resize((contents.size() + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
        } else {
            Constant constant;
            if (sscanf(value, "f32=%f", &constant.f32) != 1 &&
                sscanf(value, "i32=%d", &constant.i32) != 1) {
                fprintf(stderr, "cannot use %s %s\n", flag, value);
                return 2;
            }
            constants.push_back(constant);
        }
    }

    float *pool;
    size_t bytes = contents.size() * sizeof(float);
    CHECK(cudaMalloc(&pool, bytes));
    CHECK(cudaMemcpy(pool, contents.data(), bytes, cudaMemcpyHostToDevice));
    std::vector<float *> tensors;
    for (size_t offset : offsets) tensors.push_back(pool + offset);
    std::vector<void *> parameters;
    for (float *&tensor : tensors) parameters.push_back(&tensor);
    for (Constant &constant : constants) parameters.push_back(&constant);

    for (int launch = 0; launch < LAUNCHES; launch++) {
        CHECK(cudaLaunchKernel((const void *)KERNEL, groups, block, parameters.data(), 0, nullptr));
    }
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaFree(pool));
    return 0;
}
