// A plain product of square matrices, which challenges cuBLAS's with parameters of its own.

extern "C" __global__ void product(int size, const float *left, const float *right, float *out) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < size; k++) sum += left[row * size + k] * right[k * size + column];
    out[row * size + column] = sum;
}
