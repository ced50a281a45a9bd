"""Lap times for GPU kernels: record programs, and judge kernels and functions.

    with gpulap.profile() as run:
        model(x)
    print(run.kernels[0].name, run.kernels[0].total_ns)
    print(gpulap.compare(torch.softmax, my_softmax, x, -1))

The manual's page `python.md` describes the whole package.
"""

from . import _profile
from ._arrays import Array
from ._capture import Capture, capture
from ._compare import Comparison, Timing, compare
from ._display import Page
from ._errors import Diagnostic, Error
from ._kernels import bench, explain, run
from ._load import load
from ._native import VERSION as __version__
from ._profile import profile
from ._recording import Recording, Table, diff, record
from ._results import (
    Benchmark,
    Best,
    Diff,
    Explanation,
    Finding,
    Kernel,
    KernelChange,
    LeftOut,
    Line,
    Mismatch,
    Run,
    Variant,
)
from ._sources import Source

__all__ = [
    "Array",
    "Benchmark",
    "Best",
    "Capture",
    "Comparison",
    "Diagnostic",
    "Diff",
    "Error",
    "Explanation",
    "Finding",
    "Kernel",
    "KernelChange",
    "LeftOut",
    "Line",
    "Mismatch",
    "Page",
    "Recording",
    "Run",
    "Source",
    "Table",
    "Timing",
    "Variant",
    "__version__",
    "bench",
    "capture",
    "compare",
    "diff",
    "explain",
    "load",
    "profile",
    "record",
    "run",
]

_profile.prepare_at_import()
