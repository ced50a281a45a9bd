#version 450
// Counts integers into 61 bins, first within each workgroup.
// --groups 24 --input 3000xu32=random --input 61xu32
const uint COUNT = 3000, BINS = 61;
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Values { uint values[]; };
layout(binding = 1) buffer Bins { uint bins[]; };

#if defined(GLOBAL_ATOMICS)
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < COUNT) atomicAdd(bins[(values[i] >> 8) % BINS], 1u);
}
#elif defined(BIN_PER_INVOCATION)  // groups=1
void main() {
    uint bin = gl_LocalInvocationID.x;
    if (bin >= BINS) return;
    uint count = 0;
    for (uint i = 0; i < COUNT; i++) count += uint((values[i] >> 8) % BINS == bin);
    bins[bin] += count;
}
#else
shared uint counts[BINS];
void main() {
    uint t = gl_LocalInvocationID.x;
    uint i = gl_WorkGroupID.x * 128u + t;
    if (t < BINS) counts[t] = 0u;
    barrier();
    if (i < COUNT) atomicAdd(counts[values[i] / 256u % BINS], 1u);
    barrier();
    if (t < BINS) atomicAdd(bins[t], counts[t]);
}
#endif
