#version 450
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
// Quantizes to bytes with a zero point, and saturates. The rewrites round exactly alike.
// --groups 32 --input 2000xf32=random --input 2000xi8 --constant f32=150 --constant i32=9
const uint COUNT = 2000;
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { float scale; int zero; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Q { int8_t q[]; };

#if defined(CLAMP_FIRST)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float bounded = min(max(x[i] * scale, float(-128 - zero)), float(127 - zero));
    q[i] = int8_t(int(roundEven(bounded)) + zero);
}
#elif defined(FOUR_AT_ONCE)  // groups=8
void main() {
    uint i = 4 * gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    vec4 shifted = roundEven(vec4(x[i], x[i + 1], x[i + 2], x[i + 3]) * scale) + float(zero);
    ivec4 levels = ivec4(min(max(shifted, -128.0), 127.0));
    for (uint k = 0; k < 4; k++) q[i + k] = int8_t(levels[k]);
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float scaled = x[i] * scale;
    int8_t level = int8_t(int(min(max(roundEven(scaled) + float(zero), -128.0), 127.0)));
    q[i] = level;
}
#endif
