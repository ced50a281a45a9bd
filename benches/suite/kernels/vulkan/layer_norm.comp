#version 450
// Layer normalization, with a workgroup for each row.
// --groups 6 --input 6x200xf32=random --input 200xf32=random --input 200xf32=random
// --input 6x200xf32 --constant f32=1e-5
const uint COLUMNS = 200;
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { float epsilon; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Gain { float gain[]; };
layout(binding = 2) readonly buffer Bias { float bias[]; };
layout(binding = 3) writeonly buffer Y { float y[]; };

#if defined(WELFORD)
void main() {
    uint start = gl_WorkGroupID.x * COLUMNS;
    float mean = 0.0;
    float squares = 0.0;
    for (uint k = 0; k < COLUMNS; k++) {
        float change = x[start + k] - mean;
        mean += change / float(k + 1);
        squares += change * (x[start + k] - mean);
    }
    float scale = inversesqrt(squares / float(COLUMNS) + epsilon);
    for (uint k = gl_LocalInvocationID.x; k < COLUMNS; k += 64) {
        y[start + k] = fma((x[start + k] - mean) * scale, gain[k], bias[k]);
    }
}
#elif defined(ELEMENT_PER_INVOCATION)  // groups=19
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= 6 * COLUMNS) return;
    uint column = i % COLUMNS;
    float mean = 0.0;
    for (uint k = 0; k < COLUMNS; k++) mean += x[i - column + k];
    mean *= 1.0 / float(COLUMNS);
    float variance = 0.0;
    for (uint k = 0; k < COLUMNS; k++) {
        float centered = x[i - column + k] - mean;
        variance += centered * centered / float(COLUMNS);
    }
    y[i] = bias[column] + gain[column] * (x[i] - mean) / sqrt(variance + epsilon);
}
#else
shared float partial[64];
float group_mean(float value) {
    partial[gl_LocalInvocationID.x] = value;
    barrier();
    float total = 0.0;
    for (uint k = 0; k < 64u; k++) total += partial[k];
    return total / float(COLUMNS);
}
void main() {
    uint t = gl_LocalInvocationID.x;
    uint start = gl_WorkGroupID.x * COLUMNS;
    float sum = 0.0;
    for (uint k = t; k < COLUMNS; k += 64u) sum += x[start + k];
    float mean = group_mean(sum);
    float squares = 0.0;
    for (uint k = t; k < COLUMNS; k += 64u) {
        float centered = x[start + k] - mean;
        squares += centered * centered;
    }
    barrier();
    float deviation = sqrt(group_mean(squares) + epsilon);
    for (uint k = t; k < COLUMNS; k += 64u) {
        y[start + k] = (x[start + k] - mean) / deviation * gain[k] + bias[k];
    }
}
#endif
