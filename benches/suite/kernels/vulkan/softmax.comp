#version 450
// The softmax of each row, at a temperature.
// --groups 2 --input 50x37xf32=random --input 50x37xf32 --constant f32=0.2
const uint ROWS = 50, COLUMNS = 37;
layout(local_size_x = 32) in;
layout(push_constant) uniform Constants { float temperature; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

#if defined(ONLINE)
void main() {
    uint start = gl_GlobalInvocationID.x * COLUMNS;
    if (start >= ROWS * COLUMNS) return;
    float peak = x[start];
    float sum = 1.0;
    for (uint k = 1; k < COLUMNS; k++) {
        float higher = max(peak, x[start + k]);
        sum = sum * exp((peak - higher) / temperature) + exp((x[start + k] - higher) / temperature);
        peak = higher;
    }
    for (uint k = 0; k < COLUMNS; k++) {
        y[start + k] = exp((x[start + k] - peak) / temperature) / sum;
    }
}
#elif defined(EXP2)
void main() {
    uint start = gl_GlobalInvocationID.x * COLUMNS;
    if (start >= ROWS * COLUMNS) return;
    float scale = 1.44269504 / temperature;
    float peak = x[start];
    for (uint k = 1; k < COLUMNS; k++) peak = max(peak, x[start + k]);
    float sum = 0.0;
    for (uint k = 0; k < COLUMNS; k++) sum += exp2((x[start + k] - peak) * scale);
    float inverse = 1.0 / sum;
    for (uint k = 0; k < COLUMNS; k++) y[start + k] = exp2((x[start + k] - peak) * scale) * inverse;
}
#else
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= ROWS) return;
    uint start = row * COLUMNS;
    float peak = -3.4e38;
    for (uint k = 0; k < COLUMNS; k++) peak = max(peak, x[start + k]);
    float sum = 0.0;
    for (uint k = 0; k < COLUMNS; k++) sum += exp((x[start + k] - peak) / temperature);
    for (uint k = 0; k < COLUMNS; k++) {
        float weight = exp((x[start + k] - peak) / temperature);
        y[start + k] = weight / sum;
    }
}
#endif
