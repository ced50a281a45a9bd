// The kernel that graphs.cu launches. With another ADDEND, it is an edit of that.

#ifndef ADDEND
#define ADDEND 1
#endif

__global__ void advance(float *y, float factor) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
    float &own = y[blockIdx.x * blockDim.x + threadIdx.x];
    own = own * factor + ADDEND;
}
