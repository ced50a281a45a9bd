#version 450
// y = a x + y, in place.
// --groups 16 --input 1000xf32=random --input 1000xf32=random
// --constant f32=1.7 --constant u32=1000
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { float a; uint n; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };

#if defined(FUSED)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = fma(a, x[i], y[i]);
}
#elif defined(GRID_STRIDE)  // groups=3
void main() {
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < n; i += stride) y[i] += x[i] * a;
}
#else
void main() {
    uint i = gl_WorkGroupID.x * 64u + gl_LocalInvocationID.x;
    if (i >= n) return;
    float scaled = a * x[i];
    float sum = scaled + y[i];
    y[i] = sum;
}
#endif
