#version 450
// A weighted Gaussian density. Every output is under 1e-7, where a fixed tolerance sees nothing.
// --groups 8 --input 500xf32=random --input 500xf32=random --input 500xf32
// --constant f32=0.7 --constant f32=1e-8
const uint COUNT = 500;
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { float deviation; float weight; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Means { float means[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };

#if defined(EXP2)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float apart = x[i] - means[i];
    float rate = -0.72134752 / (deviation * deviation);
    y[i] = weight * 0.39894228 / deviation * exp2(rate * apart * apart);
}
#elif defined(RECIPROCAL)
void main() {
    uint i = gl_GlobalInvocationID.x;
    float inverse = 1.0 / deviation;
    if (i < COUNT) {
        float z = (means[i] - x[i]) * inverse;
        y[i] = exp(z * z * -0.5) * (weight * inverse * 0.39894228);
    }
}
#else
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= COUNT) return;
    float z = (x[i] - means[i]) / deviation;
    float density = exp(-0.5 * z * z) / (2.50662827 * deviation);
    y[i] = weight * density;
}
#endif
