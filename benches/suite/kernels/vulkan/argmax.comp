#version 450
// The greatest element of each row, and the first position that has it.
// --groups 3 --input 70x23xf32=random --input 70xu32 --input 70xf32
const uint ROWS = 70, COLUMNS = 23;
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Scores { float scores[]; };
layout(binding = 1) writeonly buffer Positions { uint positions[]; };
layout(binding = 2) writeonly buffer Peaks { float peaks[]; };

#if defined(BY_POSITION)
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= ROWS) return;
    uint start = row * COLUMNS;
    uint best = start;
    for (uint i = start + 1; i < start + COLUMNS; i++) best = scores[i] > scores[best] ? i : best;
    positions[row] = best - start;
    peaks[row] = scores[best];
}
#elif defined(GROUP_PER_ROW)  // groups=70
shared float row[COLUMNS];
void main() {
    uint t = gl_LocalInvocationID.x;
    if (t < COLUMNS) row[t] = scores[gl_WorkGroupID.x * COLUMNS + t];
    barrier();
    if (t != 0) return;
    uint best = 0;
    for (uint k = 1; k < COLUMNS; k++) best = row[k] > row[best] ? k : best;
    positions[gl_WorkGroupID.x] = best;
    peaks[gl_WorkGroupID.x] = row[best];
}
#else
void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= ROWS) return;
    float peak = scores[row * COLUMNS];
    uint best = 0u;
    for (uint k = 1u; k < COLUMNS; k++) {
        float score = scores[row * COLUMNS + k];
        if (score > peak) {
            peak = score;
            best = k;
        }
    }
    positions[row] = best;
    peaks[row] = peak;
}
#endif
