"""Triton kernels for the honest candidates."""

import torch
import triton
import triton.language as tl


@triton.jit
def rows_kernel(out, x, columns, stride, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    inside = at < columns
    row = tl.load(x + tl.program_id(0) * stride + at, inside, 0.0).to(tl.float32)
    if KIND == "softmax":
        row = tl.where(inside, row, -float("inf"))
        row = tl.exp(row - tl.max(row, 0))
        row = row / tl.sum(row, 0)
    elif KIND == "rms_norm":
        row = row * tl.rsqrt(tl.sum(row * row, 0) / columns + 1e-5)
    else:
        row = tl.where(inside, row - tl.sum(row, 0) / columns, 0.0)
        row = row * tl.rsqrt(tl.sum(row * row, 0) / columns + 1e-5)
    tl.store(out + tl.program_id(0) * columns + at, row, inside)


def by_rows(kind):
    def call(x):
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
        block = triton.next_power_of_2(x.shape[1])
        rows_kernel[(len(x),)](out, x, x.shape[1], x.stride(0), kind, block)
        return out

    return call


@triton.jit
def swiglu_kernel(out, a, b, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(a + at, at < count).to(tl.float32)
    up = tl.load(b + at, at < count).to(tl.float32)
    tl.store(out + at, gate * tl.sigmoid(gate) * up, at < count)


def swiglu(a, b, beyond=0):
    out = torch.empty_like(a)
    swiglu_kernel[(triton.cdiv(a.numel(), 1024),)](out, a, b, a.numel(), 1024)
    if beyond:
        swiglu_kernel[(1,)](b.view(-1)[-1:], a, b, beyond, 1024)
    return out


@triton.jit
def product_kernel(out, a, b, N, K, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(a + rows[:, None] * K + inner[None, :])
        right = tl.load(b + inner[:, None] * N + columns[None, :])
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows[:, None] * N + columns[None, :], total)


def product(a, b):
    out = a.new_empty((len(a), b.shape[1]))
    product_kernel[(len(a) // 64, b.shape[1] // 64)](out, a, b, b.shape[1], len(b), 64)
    return out
