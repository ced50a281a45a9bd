"""The results of the commands. Their fields are those of the commands' JSON.

A field that is not known is None. Each `json` holds all fields, those without an attribute too.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from ._arrays import Array
from ._display import Listed, Listing, Page, duration, ratio
from ._errors import Diagnostic

Verdict = Literal["baseline", "faster", "slower", "same", "inconclusive", "wrong"]


@dataclass(frozen=True)
class Kernel:
    """The executions of one kernel in a recording."""

    name: str
    id: str
    count: int
    untimed: int
    total_ns: int | None
    share: float | None
    median_ns: int | None
    p95_ns: int | None
    min_ns: int | None
    max_ns: int | None
    caller_file: str | None
    caller_line: int | None
    caller_function: str | None
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class KernelChange:
    """One kernel in two recordings, or with `by="line"` one line. Changes are fractions."""

    name: str
    verdict: str
    change: float | None
    change_low: float | None
    change_high: float | None
    old_total_ns: int | None
    new_total_ns: int | None
    old_count: int | None
    new_count: int | None
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Diff(Listed):
    """How two recordings differ."""

    kernels: list[KernelChange]
    warnings: list[str]
    page: Page | None = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    def _listing(self) -> Listing:
        def row(it: KernelChange) -> list[str]:
            change = "" if it.change is None else f"{it.change:+.1%}"
            return [
                it.name,
                duration(it.old_total_ns),
                duration(it.new_total_ns),
                change,
                it.verdict,
            ]

        headings = ["Kernel", "Old total", "New total", "Change", "Verdict"]
        return Listing(headings, [row(it) for it in self.kernels], self.warnings)


@dataclass(frozen=True)
class Difference:
    """One element that is wrong. Its numbers are text, since JSON has no NaN."""

    position: list[int]
    expected: str
    found: str


@dataclass(frozen=True)
class Mismatch:
    """How one output is wrong."""

    index: int
    type: str
    elements: int
    differing: int
    first: Difference
    worst: Difference


@dataclass(frozen=True)
class Variant:
    """The baseline, an edit or a point of a sweep."""

    name: str
    verdict: Verdict
    outputs_match: bool | None
    reason: str | None
    explanation: str | None
    median_ns: int | None
    ci_low_ns: int | None
    ci_high_ns: int | None
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    max_error: float | None
    allowed_error: float | None
    checks: list[str]
    mismatches: list[Mismatch]
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class LeftOut:
    """A variant that could not be built, or that does not fit the inputs."""

    name: str
    error: str
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class Best:
    """The right variant that is surely faster, by the most."""

    name: str
    replace: str | None


@dataclass(frozen=True)
class Benchmark(Listed):
    """What `bench` has found. The first variant is the baseline."""

    device: str
    variants: list[Variant]
    left_out: list[LeftOut]
    best: Best | None
    warnings: list[str]
    notes: list[str]
    page: Page | None = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    def _listing(self) -> Listing:
        def row(it: Variant) -> list[str]:
            speedup = ratio(it.speedup, it.speedup_low, it.speedup_high)
            return [it.name, duration(it.median_ns), it.verdict, speedup]

        notes = [f"{it.name} is wrong {it.explanation}." for it in self.variants if it.explanation]
        notes += [f"{it.name} is left out: {' '.join(it.error.split())}" for it in self.left_out]
        notes += [f"Measured on {self.device}.", *(f"Warning: {it}" for it in self.warnings)]
        headings = ["Variant", "Median", "Verdict", "Speedup"]
        return Listing(headings, [row(it) for it in self.variants], notes)


@dataclass(frozen=True)
class Run:
    """One run of a kernel. `outputs` has each input that it may write, by its index."""

    outputs: dict[int, Array]
    outputs_match: bool | None
    mismatches: list[Mismatch]
    warnings: list[str]
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Finding:
    """A flaw, and the factor that mending it gains."""

    kind: str
    text: str
    file: str | None
    line: int | None
    function: str | None
    gain: float | None
    gain_is_bound: bool


@dataclass(frozen=True)
class Line:
    """What one line of a kernel does."""

    file: str | None
    line: int | None
    time_share: float | None
    executions: int | None
    loaded_bytes: int | None
    stored_bytes: int | None
    flops: int | None
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Explanation(Listed):
    """Why a kernel takes as long as it does."""

    kernel: str
    device: str
    time_ns: int | None
    floor_ns: int | None
    bound: str | None
    at_floor: bool
    findings: list[Finding]
    lines: list[Line]
    counts: dict[str, Any]
    warnings: list[str]
    notes: list[str]
    page: Page | None = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    def _listing(self) -> Listing:
        def row(it: Finding) -> list[str]:
            place = f"{it.file}:{it.line}" if it.line else it.function or ""
            return [place, ("up to " if it.gain_is_bound else "") + ratio(it.gain), it.text]

        floor = f", and its floor is {duration(self.floor_ns)}" if self.floor_ns else ""
        notes = [f"{self.kernel} takes {duration(self.time_ns)} on {self.device}{floor}."]
        notes += [*self.notes, *(f"Warning: {it}" for it in self.warnings)]
        return Listing(["Place", "Gain", "Finding"], [row(it) for it in self.findings], notes)
