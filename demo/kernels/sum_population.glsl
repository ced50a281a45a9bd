shared uint sums[256];

void main() {
    uint i = gl_LocalInvocationIndex;
    sums[i] = board[own_cell()];
    for (uint half_width = 128; half_width > 0; half_width /= 2) {
        barrier();
        if (i < half_width) sums[i] += sums[i + half_width];
    }
    if (i == 0) atomicAdd(populations[generation], sums[0]);
}
