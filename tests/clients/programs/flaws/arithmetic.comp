#version 460
// A series of floats that is summed in 64 bits.
// small: --groups 64 --input 4096xf32=random --input 4096xf32
// fixed: D=FIXED
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
#ifdef FIXED
#define REAL float
#else
#define REAL double
#endif

void main() {
    REAL ratio = 0.25 * x[gl_GlobalInvocationID.x];
    REAL sum = 1.0;
    for (uint k = 0; k < 32; k++) {
        sum = (sum * ratio + 1.0) * ratio + 1.0; // flaw
    }
    y[gl_GlobalInvocationID.x] = float(sum);
}
