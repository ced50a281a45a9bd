"""The fixture that gpulap gives to pytest.

It is no part of the package, because pytest loads it into every run, and importing gpulap puts a
layer into Vulkan.
"""

from collections.abc import Callable
from typing import Any

import pytest


def assert_right_and_no_slower(
    reference: Any, candidate: Any, /, *args: Any, slack: float = 0.05, **options: Any
) -> Any:
    """Fails the test unless the candidate is right, and takes at most `1 + slack` times as long.

    Two functions are given to `gpulap.compare`, and two kernels to `gpulap.bench`, along with the
    other arguments. Their result is returned.
    """
    __tracebackhide__ = True
    import gpulap

    result: gpulap.Comparison | gpulap.Benchmark
    judged: list[gpulap.Comparison] | list[gpulap.Variant]
    if callable(reference):
        result = gpulap.compare(reference, candidate, *args, **options)
        judged = [result]
    else:
        result = gpulap.bench(
            reference, args or options.pop("inputs", ()), against=candidate, **options
        )
        judged = result.variants[1:]
        if result.left_out or not judged:
            pytest.fail(f"The candidate could not be built.\n\n{result}")
    for it in judged:
        if it.verdict == "wrong":
            problem = "is wrong"
        elif not it.outputs_match or it.speedup is None:
            problem = "could not be judged"
        elif it.speedup * (1 + slack) < 1:
            problem = f"takes {1 / it.speedup:.2f} times as long, and may take {1 + slack:.2f}"
        else:
            continue
        pytest.fail(f"The candidate {problem}.\n\n{result}")
    return result


def _fixture() -> Callable[..., Any]:
    """Asserts that a function or kernel is right, and no slower than its reference."""
    return assert_right_and_no_slower


fixture = pytest.fixture(_fixture, name="assert_right_and_no_slower")
