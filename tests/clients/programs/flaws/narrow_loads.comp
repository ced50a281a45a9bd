#version 460
// Each invocation adds up 64 numbers of 16 bits, and its subgroup's loads are coalesced.
// small: --groups 64 --input 262144xu16=random --input 64xu32
// large: --groups 32768 --input 134217728xu16=random --input 32768xu32
// fixed: D=FIXED
#extension GL_EXT_shader_16bit_storage : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
#ifdef FIXED
layout(binding = 0) readonly buffer X { uvec4 x[]; };
#else
layout(binding = 0) readonly buffer X { uint16_t x[]; };
#endif
layout(binding = 1) buffer Y { uint sums[]; };

void main() {
    uint sum = 0;
#ifdef FIXED
    for (uint k = 0; k < 8; k++) {
        uvec4 words = x[gl_WorkGroupID.x * 512 + k * 64 + gl_LocalInvocationID.x];
        uvec4 pairs = (words & 0xffff) + (words >> 16);
        sum += pairs.x + pairs.y + pairs.z + pairs.w;
    }
#else
    for (uint k = 0; k < 64; k++) {
        sum += uint(x[gl_WorkGroupID.x * 4096 + k * 64 + gl_LocalInvocationID.x]); // flaw
    }
#endif
    sum = subgroupAdd(sum);
    if (subgroupElect()) atomicAdd(sums[gl_WorkGroupID.x], sum);
}
