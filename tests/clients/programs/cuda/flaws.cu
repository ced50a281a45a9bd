// Kernels for `gpulap explain`. The first three have twins in GLSL, whose counts must agree.

extern "C" __global__ void uncoalesced(const float *x, float *y) {
    for (unsigned k = 0; k < 32; k++) {
        unsigned at = (blockIdx.x * 64 + threadIdx.x) * 32 + k;
        y[at] = 3.0f * x[at]; // uncoalesced
    }
}

extern "C" __global__ void bank_conflicts(const float *x, float *y) {
    __shared__ float tile[32][32];
    unsigned side = gridDim.x * 32, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (unsigned k = 0; k < 32; k += 4) {
        tile[threadIdx.y + k][threadIdx.x] = x[(top + threadIdx.y + k) * side + left + threadIdx.x];
    }
    __syncthreads();
    for (unsigned k = 0; k < 32; k += 4) {
        float value = tile[threadIdx.x][threadIdx.y + k]; // bank_conflicts
        y[(left + threadIdx.y + k) * side + top + threadIdx.x] = value;
    }
}

extern "C" __global__ void barriers(const float *x, float *y) {
    __shared__ float values[256];
    unsigned at = blockIdx.x * 256 + threadIdx.x;
    float value = x[at];
    for (unsigned k = 0; k < 32; k++) {
        values[threadIdx.x] = value;
        __syncthreads();
        value = 0.75f * value + 0.125f * values[threadIdx.x ^ 1];
        __syncthreads();
    }
    y[at] = value;
}

extern "C" __global__ void atomics(const float *x, float *total) {
    for (unsigned k = 0; k < 64; k++) {
        float value = x[blockIdx.x * 4096 + k * 64 + threadIdx.x];
        atomicAdd(total, value); // atomics
    }
}

extern "C" __global__ void copy(const float4 *x, float4 *y) {
    unsigned at = blockIdx.x * 256 + threadIdx.x;
    y[at] = x[at];
}
