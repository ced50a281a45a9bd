#version 450
// A bias, and then GELU in its tanh form.
// --groups 12 --input 15x50xf32=random --input 50xf32=random --input 15x50xf32
const uint COUNT = 750, COLUMNS = 50;
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Bias { float bias[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };

#if defined(SIGMOID)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float v = x[i] + bias[i % COLUMNS];
    y[i] = v / (1.0 + exp(-1.5957691216 * (v + 0.044715 * v * v * v)));
}
#elif defined(HORNER)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float v = x[i] + bias[i % COLUMNS];
    y[i] = fma(0.5 * v, tanh(v * fma(0.0356774081, v * v, 0.7978845608)), 0.5 * v);
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float v = x[i] + bias[i % COLUMNS];
    float inner = 0.7978845608 * (v + 0.044715 * v * v * v);
    y[i] = 0.5 * v * (1.0 + tanh(inner));
}
#endif
