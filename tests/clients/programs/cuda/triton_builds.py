"""Launches three builds of one Triton kernel, of which two have the same registers."""

import torch
import triton
import triton.language as tl


def churn(source: tl.tensor, target: tl.tensor, turns: tl.constexpr) -> None:
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = tl.load(source + places)
    for _ in range(turns):
        values = values * 0.999 + 0.25
    tl.store(target + places, values)


kernel = triton.jit(churn)
x = torch.linspace(0, 1, 1 << 20).cuda()
y = torch.empty_like(x)
for _ in range(10):
    for turns in 4000, 2000, 2:
        kernel[(1024,)](x, y, turns)
print(y.cpu().sum().item())
