"""`compare` with CuPy and JAX, on an NVIDIA GPU."""

import os

import gpulap
import numpy as np
import pytest

# JAX would take most of the memory for itself.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

VALUES = np.random.default_rng(0).normal(size=(512, 512)).astype("f4")


def check(unfused, fused, x):
    result = gpulap.compare(unfused, fused, x)
    print(f"\n{result}")
    assert result.verdict == "faster" and result.candidate.commands == 1
    assert gpulap.compare(unfused, lambda x: 1.001 * fused(x), x).verdict == "wrong"


def test_cupy():
    cupy = pytest.importorskip("cupy")
    fused = cupy.ElementwiseKernel("T x", "T y", "y = x * x + abs(x)")
    check(lambda x: x * x + abs(x), fused, cupy.asarray(VALUES))


def test_jax():
    jax = pytest.importorskip("jax")
    check(lambda x: x * x + abs(x), jax.jit(lambda x: x * x + abs(x)), jax.numpy.asarray(VALUES))
