#version 460
// Each invocation scales 32 consecutive elements.
// small: --groups 64 --input 131072xf32=random --input 131072xf32
// large: --groups 32768 --input 67108864xf32=random --input 67108864xf32
// fixed: D=FIXED
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    for (uint k = 0; k < 32; k++) {
#ifdef FIXED
        uint at = gl_WorkGroupID.x * 2048 + k * 64 + gl_LocalInvocationID.x;
#else
        uint at = gl_GlobalInvocationID.x * 32 + k;
#endif
        y[at] = 3.0 * x[at]; // flaw
    }
}
