#version 460
// A sum with one atomic for each element.
// small: --groups 64 --input 262144xu32=random --input 1xu32
// large: --groups 16384 --input 67108864xu32=random --input 1xu32
// fixed: D=FIXED
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint total; };

void main() {
    uint sum = 0;
    for (uint k = 0; k < 64; k++) {
        uint value = x[gl_WorkGroupID.x * 4096 + k * 64 + gl_LocalInvocationID.x];
#ifdef FIXED
        sum += value;
#else
        atomicAdd(total, value); // flaw
#endif
    }
#ifdef FIXED
    sum = subgroupAdd(sum);
    if (subgroupElect()) atomicAdd(total, sum);
#endif
}
