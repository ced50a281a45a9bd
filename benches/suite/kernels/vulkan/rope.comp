#version 450
// Rotary position embedding, for pairs of neighbours.
// --groups 3 --input 9x32xf32=random --input 9xi32=0,1,2,3,4,5,6,7,8 --input 9x32xf32
const uint TOKENS = 9, PAIRS = 16;
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Positions { int positions[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };

#if defined(MATRIX)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= TOKENS * PAIRS) return;
    float frequency = exp2(-13.28771238 / float(PAIRS) * float(i % PAIRS));
    float angle = float(positions[i / PAIRS]) * frequency;
    mat2 rotation = mat2(cos(angle), sin(angle), -sin(angle), cos(angle));
    vec2 turned = rotation * vec2(x[2 * i], x[2 * i + 1]);
    y[2 * i] = turned.x;
    y[2 * i + 1] = turned.y;
}
#elif defined(ELEMENT_PER_INVOCATION)  // groups=5
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= TOKENS * PAIRS * 2) return;
    float frequency = pow(10000.0, -float(i / 2 % PAIRS) / float(PAIRS));
    float angle = float(positions[i / 2 / PAIRS]) * frequency;
    float other = i % 2 == 0 ? -x[i + 1] : x[i - 1];
    y[i] = fma(other, sin(angle), x[i] * cos(angle));
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= TOKENS * PAIRS) return;
    float exponent = float(i % PAIRS) / float(PAIRS);
    float angle = float(positions[i / PAIRS]) / pow(10000.0, exponent);
    float even = x[2u * i];
    float odd = x[2u * i + 1u];
    y[2u * i] = even * cos(angle) - odd * sin(angle);
    y[2u * i + 1u] = even * sin(angle) + odd * cos(angle);
}
#endif
