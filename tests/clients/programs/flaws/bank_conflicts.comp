#version 460
// A transpose whose tile is read by columns.
// small: --groups 8,8 --input 65536xf32=random --input 65536xf32
// large: --groups 256,256 --input 67108864xf32=random --input 67108864xf32
// fixed: D=FIXED
layout(local_size_x = 32, local_size_y = 4) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
#ifdef FIXED
shared float tile[32][33];
#else
shared float tile[32][32];
#endif

void main() {
    uint side = gl_NumWorkGroups.x * 32;
    uvec2 corner = gl_WorkGroupID.xy * 32;
    uvec2 own = gl_LocalInvocationID.xy;
    for (uint k = 0; k < 32; k += 4) {
        tile[own.y + k][own.x] = x[(corner.y + own.y + k) * side + corner.x + own.x];
    }
    barrier();
    for (uint k = 0; k < 32; k += 4) {
        y[(corner.x + own.y + k) * side + corner.y + own.x] = tile[own.x][own.y + k]; // flaw
    }
}
