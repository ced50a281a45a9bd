"""Launches a Triton kernel on the mock driver, on 1,008 elements and then on as many as it is told."""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

import ctypes
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

import triton
import triton.language as tl

cuda = ctypes.CDLL("libcuda.so.1")

NOTHING = tl.constexpr(0.0)


@triton.jit
def scaled(value, factor):
    return value * factor + NOTHING


@triton.jit
def step(y, x, factor, count, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    old = tl.load(y + at, mask=at < count)
    tl.store(
        y + at, scaled(old, factor) + tl.load(x + at * stride, mask=at < count), mask=at < count
    )


def _init_handles(self):
    """Triton's own method of this name needs PyTorch and a real driver."""
    module, function = c_void_p(), c_void_p()
    assert cuda.cuModuleLoadData(byref(module), self.asm["cubin"]) == 0
    assert cuda.cuModuleGetFunction(byref(function), module, b"step") == 0
    return function


def main() -> None:
    context, pool = c_void_p(), c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemAlloc_v2(byref(pool), c_size_t(1 << 16)) == 0
    values = ctypes.cast(pool, ctypes.POINTER(c_float))
    for at in range(1 << 14):
        values[at] = 1

    types = ["*fp32", "*fp32", "fp32", "i32", "constexpr", "constexpr"]
    multiples = {(position,): [["tt.divisibility", 16]] for position in (0, 1, 3)}
    constants = {"stride": 1, "BLOCK": 128}
    source = triton.compiler.ASTSource(step, dict(zip(step.arg_names, types)), constants, multiples)
    function = _init_handles(triton.compile(source))
    for count in [1008, int(sys.argv[1])]:
        x = c_void_p((pool.value or 0) + (1 << 15))
        arguments = [pool, x, c_float(2), c_int(count), c_void_p(), c_void_p()]
        pointers = (c_void_p * 6)(*map(ctypes.addressof, arguments))
        grid = triton.cdiv(count, 128)
        assert cuda.cuLaunchKernel(function, grid, 1, 1, 128, 1, 1, 0, None, pointers, None) == 0
    print(values[0], values[count - 1])


main()
