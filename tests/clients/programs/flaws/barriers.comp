#version 460
// Pairs of neighbours exchange values, and the whole workgroup waits each time.
// small: --groups 64 --input 16384xf32=random --input 16384xf32
// large: --groups 16384 --input 4194304xf32=random --input 4194304xf32
// fixed: D=FIXED
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float values[256];
#ifdef FIXED
#define WAIT subgroupBarrier()
#else
#define WAIT barrier()
#endif

void main() {
    uint own = gl_LocalInvocationID.x;
    float value = x[gl_GlobalInvocationID.x];
    for (uint k = 0; k < 32; k++) {
        values[own] = value;
        WAIT; // flaw
        value = 0.75 * value + 0.125 * values[own ^ 1];
        WAIT;
    }
    y[gl_GlobalInvocationID.x] = value;
}
