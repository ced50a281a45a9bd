// Counts integers into 61 bins, first within each block.
// --groups 196 --block 256 --input 50000xu32=random --input 61xu32 --constant i32=50000
constexpr int BINS = 61;

#if defined(GLOBAL_ATOMICS)
extern "C" __global__ void bin_count(const unsigned *values, unsigned *bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[(values[i] >> 8) % BINS], 1u);
}
#elif defined(BLOCK_PER_BIN)  // groups=61&block=32
extern "C" __global__ void bin_count(const unsigned *values, unsigned *bins, int n) {
    unsigned count = 0;
    for (int i = threadIdx.x; i < n; i += 32) count += (values[i] >> 8) % BINS == blockIdx.x;
    for (int width = 16; width > 0; width /= 2) count += __shfl_down_sync(~0u, count, width);
    if (threadIdx.x == 0) bins[blockIdx.x] += count;
}
#else
extern "C" __global__ void bin_count(const unsigned *values, unsigned *bins, int n) {
    __shared__ unsigned counts[BINS];
    int t = threadIdx.x;
    int i = blockIdx.x * 256 + t;
    if (t < BINS) counts[t] = 0;
    __syncthreads();
    if (i < n) atomicAdd(&counts[values[i] / 256 % BINS], 1u);
    __syncthreads();
    if (t < BINS) atomicAdd(&bins[t], counts[t]);
}
#endif
