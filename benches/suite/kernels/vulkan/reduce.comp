#version 450
#extension GL_KHR_shader_subgroup_arithmetic : enable
// The mean product of two vectors, in blocks of 128, by a tree in shared memory.
// --groups 8 --input 1000xf32=random --input 1000xf32=random --input 8xf32 --constant u32=1000
layout(local_size_x = 128) in;
layout(push_constant) uniform Constants { uint n; };
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer Means { float means[]; };
shared float partial[128];

#if defined(SERIAL)  // groups=1
void main() {
    uint block = gl_LocalInvocationID.x;
    if (block * 128 >= n) return;
    float sum = 0.0;
    for (uint i = block * 128; i < min(n, block * 128 + 128); i++) sum += a[i] * b[i];
    means[block] = sum / float(n);
}
#elif defined(SUBGROUPS)
void main() {
    uint i = gl_GlobalInvocationID.x;
    float sum = subgroupAdd(i < n ? a[i] * b[i] : 0.0);
    if (subgroupElect()) partial[gl_SubgroupID] = sum;
    barrier();
    if (gl_LocalInvocationID.x == 0) {
        float total = 0.0;
        for (uint k = 0; k < gl_NumSubgroups; k++) total += partial[k];
        means[gl_WorkGroupID.x] = total * (1.0 / float(n));
    }
}
#else
void main() {
    uint t = gl_LocalInvocationID.x;
    uint i = gl_WorkGroupID.x * 128u + t;
    float product = 0.0;
    if (i < n) product = a[i] * b[i];
    partial[t] = product;
    for (uint width = 64u; width > 0u; width /= 2u) {
        barrier();
        if (t < width) partial[t] += partial[t + width];
    }
    if (t == 0u) means[gl_WorkGroupID.x] = partial[0] / float(n);
}
#endif
