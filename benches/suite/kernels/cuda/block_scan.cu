// Inclusive prefix sums, in blocks of 256.
// --groups 40 --block 256 --input 10000xf32=random --input 10000xf32 --constant i32=10000

#if defined(SERIAL)  // groups=2&block=32
extern "C" __global__ void block_scan(const float *values, float *sums, int n) {
    int start = (blockIdx.x * blockDim.x + threadIdx.x) * 256;
    float sum = 0.0f;
    for (int i = start; i < start + 256 && i < n; i++) {
        sum += values[i];
        sums[i] = sum;
    }
}
#elif defined(SHUFFLES)
extern "C" __global__ void block_scan(const float *values, float *sums, int n) {
    __shared__ float totals[8];
    int t = threadIdx.x;
    int i = blockIdx.x * 256 + t;
    float sum = i < n ? values[i] : 0.0f;
    for (int offset = 1; offset < 32; offset *= 2) {
        float earlier = __shfl_up_sync(~0u, sum, offset);
        if (t % 32 >= offset) sum += earlier;
    }
    if (t % 32 == 31) totals[t / 32] = sum;
    __syncthreads();
    for (int warp = 0; warp < t / 32; warp++) sum += totals[warp];
    if (i < n) sums[i] = sum;
}
#else
extern "C" __global__ void block_scan(const float *values, float *sums, int n) {
    __shared__ float partial[256];
    int t = threadIdx.x;
    int i = blockIdx.x * 256 + t;
    float sum = 0.0f;
    if (i < n) sum = values[i];
    for (int offset = 1; offset < 256; offset *= 2) {
        partial[t] = sum;
        __syncthreads();
        if (t >= offset) sum += partial[t - offset];
        __syncthreads();
    }
    if (i < n) sums[i] = sum;
}
#endif
