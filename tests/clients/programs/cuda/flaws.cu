// Kernels for `gpulap explain`. Each has a twin in ../flaws, whose counts must be the same.

extern "C" __global__ void uncoalesced(const float *x, float *y) {
    for (unsigned k = 0; k < 32; k++) {
        unsigned at = (blockIdx.x * 64 + threadIdx.x) * 32 + k;
        y[at] = 3.0f * x[at];  // uncoalesced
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
        float value = tile[threadIdx.x][threadIdx.y + k];  // bank_conflicts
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
