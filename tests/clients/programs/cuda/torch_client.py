"""Runs PyTorch in the way that the argument names, and prints a hash of the result."""

import hashlib
import sys
from typing import Any

import torch
import torch_kernels


def inputs() -> Any:
    torch.manual_seed(0)
    return torch.randn(256, 256).cuda()


def step(values: Any) -> Any:
    return torch.sin(values) * 2 + torch.relu(values)


def eager() -> Any:
    values, layer = inputs(), torch.nn.Linear(256, 256).cuda()
    for _ in range(10):
        with torch.cuda.nvtx.range("step"):
            step(layer(values)).sum().backward()
    return layer.weight.grad


def compiled() -> Any:
    # Tuning would launch the kernel hundreds of times.
    values, fused = inputs(), torch.compile(step, options={"triton.autotune_pointwise": False})
    for _ in range(10):
        values = fused(values)
    return values


def graphs() -> Any:
    values, graph = inputs(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.copy_(step(values))
    for _ in range(10):
        graph.replay()
    return values


def loader() -> Any:
    # CUDA is in use by the time that the workers are forked.
    total = inputs()
    data = torch.utils.data.TensorDataset(torch.randn(10, 256))
    batches = torch.utils.data.DataLoader(
        data, num_workers=2, pin_memory=True, multiprocessing_context="fork"
    )
    for (batch,) in batches:
        total = step(total + batch.cuda())
    return total


def profiled() -> Any:
    """Three steps before the profiler, four under it and three after."""
    values = inputs()
    for _ in range(3):
        values = step(values)
    with torch_kernels.profiler() as profile:
        for _ in range(4):
            values = step(values)
        torch.cuda.synchronize()
    for _ in range(3):
        values = step(values)
    seen = sum(count for count, _ in torch_kernels.kernels(profile).values())
    print(f"torch.profiler got {seen} kernels", file=sys.stderr)
    return values


if __name__ == "__main__":
    modes = {mode.__name__: mode for mode in (eager, compiled, graphs, loader, profiled)}
    print(hashlib.sha256(modes[sys.argv[1]]().cpu().numpy().tobytes()).hexdigest())
