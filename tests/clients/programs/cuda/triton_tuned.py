"""Replays a Triton kernel from a CUDA graph, and prints a sum: triton_tuned.py softmax|product."""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(out, x, n, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    v = tl.load(x + row * n + cols, mask=cols < n, other=-float("inf"))
    e = tl.exp(v - tl.max(v, 0))
    tl.store(out + row * n + cols, e / tl.sum(e, 0), mask=cols < n)


@triton.jit
def product(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tile, across = tl.program_id(0), tl.cdiv(N, BN)
    rows = tile // across * BM + tl.arange(0, BM)[:, None]
    cols = tile % across * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(K // BK):
        inner = step * BK + tl.arange(0, BK)
        left = tl.load(a + rows * K + inner[None, :], mask=rows < M)
        right = tl.load(b + inner[:, None] * N + cols, mask=cols < N)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + cols, total.to(tl.float16), mask=(rows < M) & (cols < N))


def launch() -> None:
    if sys.argv[1] == "softmax":
        softmax[(4096,)](y, x, 1000, BLOCK=1024)
    else:
        product[(32 * 64,)](x, weights, y, 1024, 2048, 512, BM=32, BN=32, BK=32)


torch.manual_seed(0)
if sys.argv[1] == "softmax":
    x, y = torch.randn(4096, 1000).cuda(), torch.empty(4096, 1000, device="cuda")
else:
    x, weights = torch.randn(1024, 512).half().cuda(), torch.randn(512, 2048).half().cuda()
    y = torch.empty(1024, 2048, dtype=torch.half, device="cuda")
launch()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    launch()
for _ in range(20):
    graph.replay()
print(f"{y.cpu().double().abs().sum():.4g}")
