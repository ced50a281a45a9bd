#version 450
// The first step of Adam, in place. Its moments are zeros, which hides the terms that keep them.
// --groups 10 --input 600xf32=random --input 600xf32=random --input 600xf32 --input 600xf32
// --constant f32=0.01 --constant u32=600
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { float rate; uint n; };
layout(binding = 0) readonly buffer Gradients { float gradients[]; };
layout(binding = 1) buffer Weights { float weights[]; };
layout(binding = 2) buffer Means { float means[]; };
layout(binding = 3) buffer Squares { float squares[]; };

#if defined(FUSED)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float gradient = gradients[i];
    means[i] = fma(0.9, means[i], 0.1 * gradient);
    squares[i] = fma(0.01 * gradient, gradient, 0.99 * abs(squares[i]));
    weights[i] = fma(-rate, means[i] * inversesqrt(squares[i] + 1e-4), weights[i]);
}
#elif defined(GRID_STRIDE)  // groups=2
void main() {
    for (uint i = gl_GlobalInvocationID.x; i < n; i += gl_NumWorkGroups.x * 64) {
        float mean = gradients[i] * 0.1 + means[i] * 0.9;
        float square = gradients[i] * gradients[i] * 0.01 + abs(squares[i]) * 0.99;
        weights[i] -= mean * (rate / sqrt(square + 1e-4));
        means[i] = mean;
        squares[i] = square;
    }
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float gradient = gradients[i];
    float mean = 0.9 * means[i] + 0.1 * gradient;
    float square = 0.99 * abs(squares[i]) + 0.01 * gradient * gradient;
    means[i] = mean;
    squares[i] = square;
    weights[i] = weights[i] - rate * mean / sqrt(square + 1e-4);
}
#endif
