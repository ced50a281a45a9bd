#version 460
// Each workgroup takes 256 elements, and the last one also takes all that are left over.
// small: --groups 128 --input 49152xf32=random --input 49152xf32
// large: --groups 32768 --input 8454144xf32=random --input 8454144xf32
// fixed: D=FIXED
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    uint invocations = gl_NumWorkGroups.x * 256;
#ifdef FIXED
    uint step = invocations;
#else
    uint step = gl_WorkGroupID.x + 1 == gl_NumWorkGroups.x ? 256 : x.length();
#endif
    for (uint at = gl_GlobalInvocationID.x; at < x.length(); at += step) { // flaw
        float value = x[at];
        for (uint k = 0; k < 64; k++) value = cos(value);
        y[at] = value;
    }
}
