#version 450
// A transpose through a tile in shared memory.
// --groups 3,2 --input 27x41xf32=random --input 41x27xf32
const uint ROWS = 27, COLUMNS = 41;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };

#if defined(SCATTER)  // groups=18
layout(local_size_x = 64) in;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < ROWS * COLUMNS) target[i % COLUMNS * ROWS + i / COLUMNS] = source[i];
}
#elif defined(ROW_PER_INVOCATION)  // groups=2
layout(local_size_x = 32) in;
void main() {
    uint column = gl_GlobalInvocationID.x;
    if (column >= COLUMNS) return;
    for (uint row = 0; row < ROWS; row++) {
        target[column * ROWS + row] = source[row * COLUMNS + column];
    }
}
#else
layout(local_size_x = 16, local_size_y = 16) in;
shared float tile[256];
void main() {
    uint tx = gl_LocalInvocationID.x;
    uint ty = gl_LocalInvocationID.y;
    uint left = gl_WorkGroupID.x * 16u;
    uint top = gl_WorkGroupID.y * 16u;
    if (top + ty < ROWS && left + tx < COLUMNS) {
        float value = source[(top + ty) * COLUMNS + left + tx];
        tile[ty * 16u + tx] = value;
    }
    barrier();
    if (left + ty < COLUMNS && top + tx < ROWS) {
        target[(left + ty) * ROWS + top + tx] = tile[tx * 16u + ty];
    }
}
#endif
