#version 450
// A matrix times a vector, plus a bias. Long sums of either sign leave some results near zero.
// --groups 3 --input 90x512xf32=random --input 512xf32=random --input 90xf32=random --input 90xf32
// --constant u32=90 --constant u32=512
layout(local_size_x = 32) in;
layout(push_constant) uniform Constants { uint rows; uint columns; };
layout(binding = 0) readonly buffer Matrix { float matrix[]; };
layout(binding = 1) readonly buffer X { float x[]; };
layout(binding = 2) readonly buffer Bias { float bias[]; };
layout(binding = 3) writeonly buffer Y { float y[]; };

#if defined(FOUR_SUMS)
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= rows) return;
    float sums[4] = float[](0.0, 0.0, 0.0, 0.0);
    for (uint k = 0; k < columns; k++) sums[k % 4] += matrix[row * columns + k] * x[k];
    y[row] = (sums[0] + sums[1]) + (sums[2] + sums[3]) + bias[row];
}
#elif defined(BACKWARDS)
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= rows) return;
    float sum = bias[row];
    for (uint k = columns; k > 0; k--) sum = fma(matrix[row * columns + k - 1], x[k - 1], sum);
    y[row] = sum;
}
#elif defined(GROUP_PER_ROW)  // groups=90
shared float partial[32];
void main() {
    uint row = gl_WorkGroupID.x;
    uint t = gl_LocalInvocationID.x;
    float sum = 0.0;
    for (uint k = t; k < columns; k += 32) sum += matrix[row * columns + k] * x[k];
    partial[t] = sum;
    for (uint width = 16; width > 0; width /= 2) {
        barrier();
        if (t < width) partial[t] += partial[t + width];
    }
    if (t == 0) y[row] = partial[0] + bias[row];
}
#else
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= rows) return;
    float sum = 0.0;
    for (uint k = 0; k < columns; k++) {
        float weight = matrix[row * columns + k];
        sum += weight * x[k];
    }
    y[row] = sum + bias[row];
}
#endif
