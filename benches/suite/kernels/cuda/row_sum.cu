// The weighted sum of each row, by a tree in shared memory.
// --groups 96 --block 256 --input 96000xf32=random --input 1000xf32=random --input 96xf32
// --constant i32=1000

#if defined(SHUFFLES)  // block=32
extern "C" __global__ void row_sum(const float *x, const float *weights, float *sums, int n) {
    float sum = 0.0f;
    for (int k = threadIdx.x; k < n; k += 32) sum += x[blockIdx.x * n + k] * weights[k];
    for (int width = 16; width > 0; width /= 2) sum += __shfl_down_sync(~0u, sum, width);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
#elif defined(SERIAL)  // groups=3&block=32
extern "C" __global__ void row_sum(const float *x, const float *weights, float *sums, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0.0f;
    for (int k = 0; k < n; k++) sum += x[row * n + k] * weights[k];
    sums[row] = sum;
}
#elif defined(SHARED_ATOMICS)
extern "C" __global__ void row_sum(const float *x, const float *weights, float *sums, int n) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0.0f;
    __syncthreads();
    float sum = 0.0f;
    for (int k = threadIdx.x; k < n; k += blockDim.x) sum += x[blockIdx.x * n + k] * weights[k];
    atomicAdd(&total, sum);
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}
#else
extern "C" __global__ void row_sum(const float *x, const float *weights, float *sums, int n) {
    __shared__ float partial[256];
    int t = threadIdx.x;
    float sum = 0.0f;
    for (int k = t; k < n; k += 256) sum += x[blockIdx.x * n + k] * weights[k];
    partial[t] = sum;
    for (int width = 128; width > 0; width /= 2) {
        __syncthreads();
        if (t < width) partial[t] += partial[t + width];
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}
#endif
