#version 460
// The digits of each element are added up, in a base that is a push constant.
// small: --groups 64 --input 4096xu32=random --input 4096xu32 --constant u32=10
// large: --groups 65535 --input 4194240xu32=random --input 4194240xu32 --constant u32=10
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
    for (uint k = 0; k < 10; k++) {
        sum += value % base; value /= base; // flaw
    }
    y[gl_GlobalInvocationID.x] = sum;
}
