#version 450
// Looks up a row for each token, scales it, and adds that of its position.
// --groups 4 --input 10xu32=7,0,15,3,3,12,9,1,14,6 --input 16x22xf32=random
// --input 10x22xf32=random --input 10x22xf32 --constant f32=4.69
const uint TOKENS = 10, WIDTH = 22;
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { float scale; };
layout(binding = 0) readonly buffer Tokens { uint tokens[]; };
layout(binding = 1) readonly buffer Table { float table[]; };
layout(binding = 2) readonly buffer Positions { float positions[]; };
layout(binding = 3) writeonly buffer Y { float y[]; };

#if defined(GROUP_PER_TOKEN)  // groups=10
void main() {
    uint column = gl_LocalInvocationID.x;
    if (column >= WIDTH) return;
    uint i = gl_WorkGroupID.x * WIDTH + column;
    y[i] = fma(table[tokens[gl_WorkGroupID.x] * WIDTH + column], scale, positions[i]);
}
#elif defined(IN_PAIRS)  // groups=2
void main() {
    uint i = 2 * gl_GlobalInvocationID.x;
    if (i >= TOKENS * WIDTH) return;
    uint from = tokens[i / WIDTH] * WIDTH + i % WIDTH;
    vec2 pair = vec2(positions[i], positions[i + 1]) + scale * vec2(table[from], table[from + 1]);
    y[i] = pair.x;
    y[i + 1] = pair.y;
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= TOKENS * WIDTH) return;
    uint token = tokens[i / WIDTH];
    float embedded = table[token * WIDTH + i % WIDTH];
    y[i] = embedded * scale + positions[i];
}
#endif
