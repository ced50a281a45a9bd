// y = a x + b y, in place.
// --groups 40 --block 256 --input 10000xf32=random --input 10000xf32=random
// --constant f32=1.7 --constant f32=0.6 --constant i32=10000

#if defined(GRID_STRIDE)  // groups=7&block=128
extern "C" __global__ void axpby(const float *x, float *y, float a, float b, int n) {
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        y[i] = fmaf(b, y[i], a * x[i]);
    }
}
#elif defined(VECTORIZED)  // groups=10
extern "C" __global__ void axpby(const float *x, float *y, float a, float b, int n) {
    int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 4 <= n) {
        float4 u = *(const float4 *)(x + i);
        float4 v = *(const float4 *)(y + i);
        float4 sum = {a * u.x + b * v.x, a * u.y + b * v.y, a * u.z + b * v.z, a * u.w + b * v.w};
        *(float4 *)(y + i) = sum;
    } else {
        for (; i < n; i++) y[i] = a * x[i] + b * y[i];
    }
}
#else
extern "C" __global__ void axpby(const float *x, float *y, float a, float b, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float scaled = a * x[i];
    y[i] = scaled + b * y[i];
}
#endif
