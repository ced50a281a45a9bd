extern "C" __global__ void trial(unsigned *word) {
    *word += 1;
}
