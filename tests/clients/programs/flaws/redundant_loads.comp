#version 460
// A filter down the columns of a matrix. Each of its eight results loads its 33 rows again.
// small: --groups 4,32 --input 73728xf32=random --input 65536xf32
// large: --groups 64,512 --input 16908288xf32=random --input 16777216xf32
// fixed: D=FIXED
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    uint width = gl_NumWorkGroups.x * 64;
    uint first = gl_WorkGroupID.y * 8 * width + gl_GlobalInvocationID.x;
#ifdef FIXED
    float rows[40];
    for (uint row = 0; row < 40; row++) rows[row] = x[first + row * width];
#endif
    for (uint row = 0; row < 8; row++) {
        float sum = 0.0;
        for (uint k = 0; k < 33; k++) {
#ifdef FIXED
            sum += rows[row + k] * float(k);
#else
            sum += x[first + (row + k) * width] * float(k); // flaw
#endif
        }
        y[first + row * width] = sum;
    }
}
