#version 450
// A product of matrices through tiles in shared memory. No size is a multiple of the tile.
// --groups 4,3 --input 21x43xf32=random --input 43x27xf32=random --input 21x27xf32
const uint M = 21, K = 43, N = 27;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };

#if defined(UNTILED)  // groups=9
layout(local_size_x = 64) in;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= M * N) return;
    float sum = 0.0;
    for (uint k = 0; k < K; k++) sum = fma(a[i / N * K + k], b[k * N + i % N], sum);
    c[i] = sum;
}
#elif defined(LARGER_TILES)  // groups=2,2
layout(local_size_x = 16, local_size_y = 16) in;
shared float left[16][17];
shared float right[16][17];
void main() {
    uvec2 t = gl_LocalInvocationID.xy;
    uvec2 at = gl_GlobalInvocationID.xy;
    float sum = 0.0;
    for (uint start = 0; start < K; start += 16) {
        left[t.y][t.x] = at.y < M && start + t.x < K ? a[at.y * K + start + t.x] : 0.0;
        right[t.y][t.x] = at.x < N && start + t.y < K ? b[(start + t.y) * N + at.x] : 0.0;
        barrier();
        float tile_sum = 0.0;
        for (uint k = 0; k < 16; k++) tile_sum += left[t.y][k] * right[k][t.x];
        sum += tile_sum;
        barrier();
    }
    if (at.y < M && at.x < N) c[at.y * N + at.x] = sum;
}
#else
layout(local_size_x = 8, local_size_y = 8) in;
shared float left[64];
shared float right[64];
void main() {
    uint tx = gl_LocalInvocationID.x;
    uint ty = gl_LocalInvocationID.y;
    uint column = gl_WorkGroupID.x * 8u + tx;
    uint row = gl_WorkGroupID.y * 8u + ty;
    float sum = 0.0;
    for (uint start = 0; start < K; start += 8u) {
        float from_a = 0.0;
        float from_b = 0.0;
        if (row < M && start + tx < K) from_a = a[row * K + start + tx];
        if (column < N && start + ty < K) from_b = b[(start + ty) * N + column];
        left[ty * 8u + tx] = from_a;
        right[ty * 8u + tx] = from_b;
        barrier();
        for (uint k = 0; k < 8u; k++) sum += left[ty * 8u + k] * right[k * 8u + tx];
        barrier();
    }
    if (row < M && column < N) c[row * N + column] = sum;
}
#endif
