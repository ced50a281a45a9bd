#version 460
// Each workgroup has two invocations.
// small: --groups 8192/wx --input 8192xf32=random --input 8192xf32
// large: --groups 8388608/wx --input 8388608xf32=random --input 8388608xf32
// fixed: D=FIXED
#ifdef FIXED
layout(local_size_x = 256) in;
#else
layout(local_size_x = 2) in;
#endif
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    y[gl_GlobalInvocationID.x] = 2.0 * x[gl_GlobalInvocationID.x];
}
