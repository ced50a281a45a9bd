"""Launches a Triton kernel ten times, and prints the sum of its result."""

import torch
import triton
import triton.language as tl


def double_and_add(values: tl.tensor) -> None:
    places = values + tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(places, tl.load(places) * 2 + 1)


kernel = triton.jit(double_and_add)
numbers = torch.arange(4096, device="cuda")
for _ in range(10):
    kernel[(16,)](numbers)
print(numbers.sum().item())
