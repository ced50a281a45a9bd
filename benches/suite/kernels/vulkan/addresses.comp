#version 450
#extension GL_EXT_buffer_reference : require
// A step of the heat equation on a line, in buffers that are reached by address.
// --groups 8 --input 500xf32=random --input 500xf32 --constant f32=0.23 --constant u32=500
layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(push_constant) uniform Constants { Floats old; Floats next; float rate; uint n; };

#if defined(WEIGHTS)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float left = i > 0 ? old.at[i - 1] : 0.0;
    float right = i + 1 < n ? old.at[i + 1] : 0.0;
    next.at[i] = dot(vec3(left, old.at[i], right), vec3(rate, 1.0 - 2.0 * rate, rate));
}
#elif defined(SLIDING)  // groups=1
void main() {
    uint start = 8 * gl_GlobalInvocationID.x;
    if (start >= n) return;
    float left = start > 0 ? old.at[start - 1] : 0.0;
    float middle = old.at[start];
    for (uint i = start; i < min(start + 8, n); i++) {
        float right = i + 1 < n ? old.at[i + 1] : 0.0;
        next.at[i] = fma(rate, (left - middle) + (right - middle), middle);
        left = middle;
        middle = right;
    }
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float middle = old.at[i];
    float neighbours = 0.0;
    if (i > 0u) neighbours = old.at[i - 1u];
    if (i + 1u < n) neighbours += old.at[i + 1u];
    next.at[i] = middle + rate * (neighbours - 2.0 * middle);
}
#endif
