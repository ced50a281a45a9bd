#version 460
// A few workgroups stride over all the elements.
// small: -D N=16384 --groups 2 --input 16384xf32=random --input 16384xf32
// large: -D N=4194304 --groups 16 --input 4194304xf32=random --input 4194304xf32
// fixed: groups=N/256
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    for (uint at = gl_GlobalInvocationID.x; at < x.length(); at += gl_NumWorkGroups.x * 256) { // flaw
        float value = x[at];
        for (uint k = 0; k < 128; k++) value = cos(value);
        y[at] = value;
    }
}
