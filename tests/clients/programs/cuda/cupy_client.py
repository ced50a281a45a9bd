"""Launches a kernel that CuPy compiles ten times, and prints a hash of the result."""

import hashlib

import cupy

kernel = cupy.ElementwiseKernel("int64 x", "int64 y", "y = x * 2 + 1", "double_and_add")
numbers = cupy.arange(4096)
for _ in range(10):
    numbers = kernel(numbers)
print(hashlib.sha256(numbers.get().tobytes()).hexdigest())
