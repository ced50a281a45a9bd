#version 450
// Inclusive prefix sums of integers, in blocks of 128.
// --groups 4 --input 500xu32=random --input 500xu32 --constant u32=500
layout(local_size_x = 128) in;
layout(push_constant) uniform Constants { uint n; };
layout(binding = 0) readonly buffer Values { uint values[]; };
layout(binding = 1) writeonly buffer Sums { uint sums[]; };

#if defined(SERIAL)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    uint sum = 0;
    for (uint k = gl_WorkGroupID.x * 128; k <= i; k++) sum += values[k];
    sums[i] = sum;
}
#elif defined(TWO_BUFFERS)
shared uint partial[2][128];
void main() {
    uint t = gl_LocalInvocationID.x;
    uint i = gl_GlobalInvocationID.x;
    uint side = 0;
    partial[0][t] = i < n ? values[i] : 0;
    for (uint offset = 1; offset < 128; offset *= 2) {
        barrier();
        partial[1 - side][t] = partial[side][t] + (t >= offset ? partial[side][t - offset] : 0);
        side = 1 - side;
    }
    if (i < n) sums[i] = partial[side][t];
}
#else
shared uint partial[128];
void main() {
    uint t = gl_LocalInvocationID.x;
    uint i = gl_WorkGroupID.x * 128u + t;
    uint sum = 0u;
    if (i < n) sum = values[i];
    for (uint offset = 1u; offset < 128u; offset *= 2u) {
        partial[t] = sum;
        barrier();
        if (t >= offset) sum += partial[t - offset];
        barrier();
    }
    if (i < n) sums[i] = sum;
}
#endif
