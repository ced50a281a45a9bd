// RMS normalization, with a block for each row and shuffles within each warp.
// --groups 48 --block 256 --input 33600xf32=random --input 700xf32=random --input 33600xf32
// --constant i32=700

#if defined(ONE_WARP)  // block=32
extern "C" __global__ void rms_norm(const float *x, const float *gain, float *y, int n) {
    int start = blockIdx.x * n;
    float squares = 0.0f;
    for (int k = threadIdx.x; k < n; k += 32) squares += x[start + k] * x[start + k];
    for (int mask = 16; mask > 0; mask /= 2) squares += __shfl_xor_sync(~0u, squares, mask);
    float scale = rsqrtf(squares / n + 1e-5f);
    for (int k = threadIdx.x; k < n; k += 32) y[start + k] = x[start + k] * scale * gain[k];
}
#elif defined(IN_DOUBLE)
extern "C" __global__ void rms_norm(const float *x, const float *gain, float *y, int n) {
    int start = blockIdx.x * n;
    double squares = 0.0;
    for (int k = 0; k < n; k++) squares += (double)x[start + k] * x[start + k];
    double scale = 1.0 / sqrt(squares / n + 1e-5);
    for (int k = threadIdx.x; k < n; k += blockDim.x) y[start + k] = scale * x[start + k] * gain[k];
}
#else
extern "C" __global__ void rms_norm(const float *x, const float *gain, float *y, int n) {
    __shared__ float partial[8];
    int t = threadIdx.x;
    int start = blockIdx.x * n;
    float squares = 0.0f;
    for (int k = t; k < n; k += 256) squares += x[start + k] * x[start + k];
    for (int width = 16; width > 0; width /= 2) squares += __shfl_down_sync(~0u, squares, width);
    if (t % 32 == 0) partial[t / 32] = squares;
    __syncthreads();
    float total = 0.0f;
    for (int warp = 0; warp < 8; warp++) total += partial[warp];
    float root = sqrtf(total / n + 1e-5f);
    for (int k = t; k < n; k += 256) y[start + k] = x[start + k] / root * gain[k];
}
#endif
