// SwiGLU, of rows whose first half is the gate.
// --groups 36 --block 256 --input 18000xf32=random --input 9000xf32 --constant i32=9000
constexpr int WIDTH = 300;

#if defined(INTRINSICS)
extern "C" __global__ void swiglu(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float *pair = x + i + i / WIDTH * WIDTH;
    y[i] = pair[0] * pair[WIDTH] * __frcp_rn(1.0f + exp2f(-1.44269504f * pair[0]));
}
#elif defined(BLOCK_PER_ROW)  // groups=30&block=128
extern "C" __global__ void swiglu(const float *x, float *y, int n) {
    const float *row = x + blockIdx.x * 2 * WIDTH;
    for (int k = threadIdx.x; k < WIDTH && blockIdx.x * WIDTH + k < n; k += blockDim.x) {
        float sigmoid = 1.0f / (1.0f + expf(-row[k]));
        y[blockIdx.x * WIDTH + k] = row[k + WIDTH] * (row[k] * sigmoid);
    }
}
#else
extern "C" __global__ void swiglu(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int from = i / WIDTH * 2 * WIDTH + i % WIDTH;
    float gate = x[from];
    float activated = gate / (1.0f + expf(-gate));
    y[i] = activated * x[from + WIDTH];
}
#endif
