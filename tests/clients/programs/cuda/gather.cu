// The kernel that `capture.cu` launches. gpulap also compiles this file alone, as the edit.

#ifndef ROUNDS
#define ROUNDS 1
#endif
#ifndef ERROR
#define ERROR 0
#endif

struct Node {
    const Node *next;
    const volatile unsigned *values;
};

struct Job {
    int count;
    const Node *first;
    unsigned *sums;
};

__constant__ unsigned weights[4];
__device__ unsigned launches;

__global__ void gather(Job job) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index == 0) launches++;
    if (index >= job.count) return;
    unsigned sum = 0;
    // Every round gives the same sum.
    for (int round = 0; round < ROUNDS; round++) {
        sum = ERROR;
        int position = 0;
        for (const Node *node = job.first; node; node = node->next)
            sum += weights[position++ % 4] * node->values[index];
    }
    job.sums[index] = sum;
}
