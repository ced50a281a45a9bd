"""Runs an elementwise kernel and two of cuBLAS's, and prints the sums of their results."""

import torch

generator = torch.Generator().manual_seed(1)
left, right = (torch.randn(1024, 1024, generator=generator) for _ in range(2))
results = [
    torch.sin(left.cuda()),
    left.cuda() @ right.cuda(),
    left.half().cuda() @ right.half().cuda(),
]
print([result.cpu().double().sum().item() for result in results])
