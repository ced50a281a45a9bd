#version 460
// Odd and even elements need different work.
// small: --groups 64 --input 16384xf32=random --input 16384xf32
// large: --groups 16384 --input 4194304xf32=random --input 4194304xf32
// fixed: D=FIXED
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    uint own = gl_LocalInvocationID.x;
#ifdef FIXED
    own = own % 128 * 2 + own / 128;
#endif
    uint at = gl_WorkGroupID.x * 256 + own;
    float value = x[at];
    if (at % 2 == 0) { // flaw
        for (uint k = 0; k < 200; k++) value = cos(value);
    } else {
        for (uint k = 0; k < 200; k++) value = exp2(-abs(value));
    }
    y[at] = value;
}
