#version 460
// A checksum of digits, in a base that is a push constant.
// small: --groups 64 --input 4096xu32=random --input 4096xu32 --constant u32=10
// large: --groups 16384 --input 1048576xu32=random --input 1048576xu32 --constant u32=10
// fixed: D=FIXED
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
#ifdef FIXED
const uint base = 10;
#else
layout(push_constant) uniform Constants { uint base; };
#endif

void main() {
    uint value = x[gl_GlobalInvocationID.x];
    uint sum = 0;
    for (uint k = 0; k < 64; k++) {
        sum += value % base; value = value / base + 0x9e3779b9 * k; // flaw
    }
    y[gl_GlobalInvocationID.x] = sum;
}
