// A step of the heat equation on a plate, with zeros around it.
// --groups 7,4 --block 16,16 --input 5900xf32=random --input 5900xf32 --constant f32=0.21
constexpr int HEIGHT = 59, WIDTH = 100;

#if defined(WEIGHTS)  // groups=24&block=256
extern "C" __global__ void stencil(const float *old, float *next, float rate) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= HEIGHT * WIDTH) return;
    float sum = (1.0f - 4.0f * rate) * old[i];
    if (i >= WIDTH) sum += rate * old[i - WIDTH];
    if (i < (HEIGHT - 1) * WIDTH) sum += rate * old[i + WIDTH];
    if (i % WIDTH > 0) sum += rate * old[i - 1];
    if (i % WIDTH < WIDTH - 1) sum += rate * old[i + 1];
    next[i] = sum;
}
#elif defined(SHARED_TILE)
extern "C" __global__ void stencil(const float *old, float *next, float rate) {
    __shared__ float tile[18 * 18];
    int top = blockIdx.y * 16;
    int left = blockIdx.x * 16;
    for (int k = threadIdx.y * 16 + threadIdx.x; k < 18 * 18; k += 256) {
        int r = top + k / 18 - 1;
        int c = left + k % 18 - 1;
        tile[k] = r >= 0 && r < HEIGHT && c >= 0 && c < WIDTH ? old[r * WIDTH + c] : 0.0f;
    }
    __syncthreads();
    int row = top + threadIdx.y;
    int column = left + threadIdx.x;
    if (row >= HEIGHT || column >= WIDTH) return;
    const float *at = tile + (threadIdx.y + 1) * 18 + threadIdx.x + 1;
    float around = (at[-1] + at[1]) + (at[-18] + at[18]);
    next[row * WIDTH + column] = at[0] + rate * (around - 4.0f * at[0]);
}
#else
extern "C" __global__ void stencil(const float *old, float *next, float rate) {
    int column = blockIdx.x * 16 + threadIdx.x;
    int row = blockIdx.y * 16 + threadIdx.y;
    if (row >= HEIGHT || column >= WIDTH) return;
    int i = row * WIDTH + column;
    float around = 0.0f;
    if (column > 0) around = old[i - 1];
    if (column + 1 < WIDTH) around += old[i + 1];
    if (row > 0) around += old[i - WIDTH];
    if (row + 1 < HEIGHT) around += old[i + WIDTH];
    next[i] = old[i] + rate * (around - 4.0f * old[i]);
}
#endif
