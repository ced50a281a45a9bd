#version 460
// Each record says how far away the next one is, though all say the same.
// small: --groups 64 --input 262144xu32=64 --input 262144xu32=random --input 4096xu32
// fixed: D=FIXED
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Steps { uint steps[]; };
layout(binding = 1) readonly buffer X { uint x[]; };
layout(binding = 2) writeonly buffer Y { uint y[]; };

void main() {
    uint at = gl_WorkGroupID.x * 4096 + gl_LocalInvocationID.x;
    uint first_step = steps[at];
    uint sum = 0;
    for (uint k = 0; k < 64; k++) {
        sum += x[at];
#ifdef FIXED
        at += first_step;
#else
        at += steps[at]; // flaw
#endif
    }
    y[gl_GlobalInvocationID.x] = sum;
}
