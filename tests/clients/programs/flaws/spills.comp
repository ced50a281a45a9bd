#version 460
// Each invocation counts its elements in an array of its own, which the data indexes.
// small: --groups 64 --input 262144xu32=random --input 4096xu32
// large: --groups 16384 --input 67108864xu32=random --input 1048576xu32
// fixed: D=FIXED
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
#ifdef FIXED
shared uint all_counts[32][64];
#define COUNT(bin) all_counts[bin][gl_LocalInvocationID.x]
#else
uint counts[32];
#define COUNT(bin) counts[bin]
#endif

void main() {
    for (uint bin = 0; bin < 32; bin++) COUNT(bin) = 0;
    for (uint k = 0; k < 64; k++) {
        uint value = x[gl_WorkGroupID.x * 4096 + k * 64 + gl_LocalInvocationID.x];
        COUNT(value % 32) += 1; // flaw
    }
    uint most = 0;
    for (uint bin = 0; bin < 32; bin++) most = max(most, COUNT(bin));
    y[gl_GlobalInvocationID.x] = most;
}
