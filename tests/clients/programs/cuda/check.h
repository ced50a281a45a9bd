#pragma once

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check(call, #call)

static inline void check(cudaError_t status, const char *call) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s failed: %s\n", call, cudaGetErrorString(status));
    exit(1);
}
