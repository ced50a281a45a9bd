// The softmax of each row, at a temperature.
// --groups 4 --block 128 --input 18500xf32=random --input 18500xf32 --constant f32=0.2
constexpr int ROWS = 500, COLUMNS = 37;

#if defined(ONLINE)
extern "C" __global__ void row_softmax(const float *x, float *y, float temperature) {
    int start = (blockIdx.x * blockDim.x + threadIdx.x) * COLUMNS;
    if (start >= ROWS * COLUMNS) return;
    float scale = 1.44269504f / temperature;
    float peak = x[start];
    float sum = 1.0f;
    for (int k = 1; k < COLUMNS; k++) {
        float higher = fmaxf(peak, x[start + k]);
        sum = sum * exp2f((peak - higher) * scale) + exp2f((x[start + k] - higher) * scale);
        peak = higher;
    }
    for (int k = 0; k < COLUMNS; k++) y[start + k] = exp2f((x[start + k] - peak) * scale) / sum;
}
#elif defined(WARP_PER_ROW)  // groups=500&block=32
extern "C" __global__ void row_softmax(const float *x, float *y, float temperature) {
    const float *row = x + blockIdx.x * COLUMNS;
    float peak = -3.4e38f;
    for (int k = threadIdx.x; k < COLUMNS; k += 32) peak = fmaxf(peak, row[k]);
    for (int mask = 16; mask > 0; mask /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, mask));
    float sum = 0.0f;
    for (int k = threadIdx.x; k < COLUMNS; k += 32) sum += expf((row[k] - peak) / temperature);
    for (int mask = 16; mask > 0; mask /= 2) sum += __shfl_xor_sync(~0u, sum, mask);
    float inverse = 1.0f / sum;
    for (int k = threadIdx.x; k < COLUMNS; k += 32) {
        y[blockIdx.x * COLUMNS + k] = expf((row[k] - peak) / temperature) * inverse;
    }
}
#else
extern "C" __global__ void row_softmax(const float *x, float *y, float temperature) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= ROWS) return;
    int start = row * COLUMNS;
    float peak = -3.4e38f;
    for (int k = 0; k < COLUMNS; k++) peak = fmaxf(peak, x[start + k]);
    float sum = 0.0f;
    for (int k = 0; k < COLUMNS; k++) sum += expf((x[start + k] - peak) / temperature);
    for (int k = 0; k < COLUMNS; k++) {
        float weight = expf((x[start + k] - peak) / temperature);
        y[start + k] = weight / sum;
    }
}
#endif
