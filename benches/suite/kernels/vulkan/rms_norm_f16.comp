#version 450
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
// RMS normalization of rows that are stored in half precision.
// --groups 2 --input 40x24xf16=random --input 24xf16=random --input 40x24xf16
const uint ROWS = 40, COLUMNS = 24;
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float16_t x[]; };
layout(binding = 1) readonly buffer Gain { float16_t gain[]; };
layout(binding = 2) writeonly buffer Y { float16_t y[]; };

#if defined(IN_PAIRS)
void main() {
    uint start = gl_GlobalInvocationID.x * COLUMNS;
    if (start >= ROWS * COLUMNS) return;
    float squares = 0.0;
    for (uint k = 0; k < COLUMNS; k += 2) {
        vec2 pair = vec2(x[start + k], x[start + k + 1]);
        squares += dot(pair, pair);
    }
    float scale = inversesqrt(fma(squares, 1.0 / float(COLUMNS), 1e-5));
    for (uint k = 0; k < COLUMNS; k++) {
        y[start + k] = float16_t(float(x[start + k]) * (scale * float(gain[k])));
    }
}
#elif defined(GROUP_PER_ROW)  // groups=40
shared float row[COLUMNS];
void main() {
    uint t = gl_LocalInvocationID.x;
    uint i = gl_WorkGroupID.x * COLUMNS + t;
    if (t < COLUMNS) row[t] = float(x[i]);
    barrier();
    float squares = 0.0;
    for (uint k = COLUMNS; k > 0; k--) squares += row[k - 1] * row[k - 1];
    float root = sqrt(squares / float(COLUMNS) + 1e-5);
    if (t < COLUMNS) y[i] = float16_t(row[t] * float(gain[t]) / root);
}
#else
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= ROWS) return;
    uint start = row * COLUMNS;
    float squares = 0.0;
    for (uint k = 0; k < COLUMNS; k++) {
        float value = float(x[start + k]);
        squares += value * value;
    }
    float root = sqrt(squares / float(COLUMNS) + 1e-5);
    for (uint k = 0; k < COLUMNS; k++) {
        y[start + k] = float16_t(float(x[start + k]) / root * float(gain[k]));
    }
}
#endif
