"""Judges two functions that launch GPU work."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from . import _native, _profile, _progress
from ._arrays import detached
from ._calls import Calls
from ._display import Listed, Listing, duration, ratio
from ._errors import Error
from ._fields import from_json
from ._results import Verdict


@dataclass(frozen=True)
class Timing:
    """The times of one function's calls."""

    median_ns: int
    """The time in which any of a call's work keeps a GPU busy."""
    ci_low_ns: int
    ci_high_ns: int
    host_ns: int
    """From the call until its work has ended, by the host's clock and while it is recorded."""
    commands: int
    """The kernels, copies and fills of one call."""
    samples_ns: list[int] = field(repr=False)


@dataclass(frozen=True)
class Comparison(Listed):
    """Whether a candidate is right, and faster than its reference. The fields are a `Variant`'s."""

    verdict: Verdict
    outputs_match: bool | None
    reason: str | None
    explanation: str | None
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    reference: Timing | None
    candidate: Timing | None
    max_error: float | None
    allowed_error: float | None
    checks: list[str]
    other_inputs: int
    cold: bool
    """Whether the L2 cache was emptied before each call, as it is on CUDA."""
    device: str
    warnings: list[str]

    def _listing(self) -> Listing:
        rows = [
            [name, duration(it.median_ns), duration(it.host_ns), str(it.commands)]
            for name, it in (("reference", self.reference), ("candidate", self.candidate))
            if it
        ]
        speedup = ratio(self.speedup, self.speedup_low, self.speedup_high)
        if self.verdict == "wrong":
            notes = [f"The candidate is wrong {self.explanation}."]
        elif self.outputs_match:
            notes = [
                f"The candidate is right. Its speed: {self.verdict}{speedup and ', '}{speedup}."
            ]
        else:
            notes = [
                "Nothing could be checked: the reference gives no results, or mostly NaN or noise."
            ]
        if rows:
            notes.append(
                f"Measured on {self.device}, with a {'cold' if self.cold else 'warm'} cache."
            )
        notes += [f"Warning: {it}" for it in self.warnings]
        return Listing(["Function", "GPU time", "Host time", "Commands"], rows, notes)


def compare(
    reference: Callable[..., Any],
    candidate: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    shuffle: Sequence[Any] = (),
    min_time: float = 0.5,
    progress: bool | _progress.Show | None = None,
) -> Comparison:
    """Says whether `candidate(*args, **kwargs)` is right, and faster than the reference.

    Each call gets its own copies of the arrays among the arguments, mostly with other values, so
    pass every array that matters as an argument. The results are compared, and so are the arguments
    afterwards. A call's time is that of all the GPU work that it causes, on any stream.

    `shuffle` lists those of the arguments whose elements may be put in any order. Integers are not
    varied otherwise, so it is needed if no argument holds floats.
    """
    for name, value in ("atol", atol), ("rtol", rtol), ("min_time", min_time):
        if value is not None and not 0 <= value < math.inf:
            raise Error(f"{name} is {value}; give a number that is not negative")
    with _progress.showing(progress) as show:
        calls = Calls((reference, candidate), args, kwargs or {}, show)
        shuffled = [at for at, it in enumerate(calls.arrays) if any(it is each for each in shuffle)]
        if len(shuffled) != len({id(it) for it in shuffle}):
            raise Error("`shuffle` must list arrays that are among the arguments, such as [keys]")
        options = {
            "atol": atol,
            "rtol": rtol,
            "shuffled": shuffled,
            "min_time": timedelta(seconds=min_time),
        }
        with _profile.recording() as run:
            comparer = _native.Comparer(calls, [detached(it) for it in calls.arrays], options)
    finished = comparer.finish(run._opened)
    devices = run.summary["devices"]
    if finished is None:
        causes = run.warnings or ([] if devices else [_profile.NOTHING_SEEN + "."])
        raise Error(" ".join(["The reference has no GPU work that could be timed.", *causes]))
    document = json.loads(finished)
    warnings = document["warnings"] + run.warnings
    warnings += [
        f"{it['name']} runs on the CPU, so these are not a GPU's times."
        for it in devices
        if it["software"]
    ]
    device = ", ".join(dict.fromkeys(it["name"] for it in devices))
    return from_json(Comparison, document, device=device, warnings=list(dict.fromkeys(warnings)))
