// A product of matrices through tiles in shared memory. No size is a multiple of the tile.
// --groups 6,5 --block 16,16 --input 14000xf32=random --input 18000xf32=random --input 6300xf32
constexpr int M = 70, K = 200, N = 90;

#if defined(UNTILED)  // groups=50&block=128
extern "C" __global__ void tiled_matmul(const float *a, const float *b, float *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= M * N) return;
    float sum = 0.0f;
    for (int k = K - 1; k >= 0; k--) sum += a[i / N * K + k] * b[k * N + i % N];
    c[i] = sum;
}
#elif defined(LARGER_TILES)  // groups=3,3&block=32,32
extern "C" __global__ void tiled_matmul(const float *a, const float *b, float *c) {
    __shared__ float left[32][33];
    __shared__ float right[32][33];
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int column = blockIdx.x * 32 + tx;
    int row = blockIdx.y * 32 + ty;
    float sum = 0.0f;
    for (int start = 0; start < K; start += 32) {
        left[ty][tx] = row < M && start + tx < K ? a[row * K + start + tx] : 0.0f;
        right[ty][tx] = column < N && start + ty < K ? b[(start + ty) * N + column] : 0.0f;
        __syncthreads();
        float tile_sum = 0.0f;
        for (int k = 0; k < 32; k++) tile_sum += left[ty][k] * right[k][tx];
        sum += tile_sum;
        __syncthreads();
    }
    if (row < M && column < N) c[row * N + column] = sum;
}
#else
extern "C" __global__ void tiled_matmul(const float *a, const float *b, float *c) {
    __shared__ float left[256];
    __shared__ float right[256];
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int column = blockIdx.x * 16 + tx;
    int row = blockIdx.y * 16 + ty;
    float sum = 0.0f;
    for (int start = 0; start < K; start += 16) {
        float from_a = 0.0f;
        float from_b = 0.0f;
        if (row < M && start + tx < K) from_a = a[row * K + start + tx];
        if (column < N && start + ty < K) from_b = b[(start + ty) * N + column];
        left[ty * 16 + tx] = from_a;
        right[ty * 16 + tx] = from_b;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[ty * 16 + k] * right[k * 16 + tx];
        __syncthreads();
    }
    if (row < M && column < N) c[row * N + column] = sum;
}
#endif
