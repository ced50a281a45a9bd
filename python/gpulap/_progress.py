"""A line on standard error that says how far a long call has got."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[str, float], None]
"""Takes the name of a stage, and the fraction of it that is done."""

_DELAY_S = 1.0
_PERIOD_S = 0.1


@contextmanager
def showing(progress: bool | Show | None) -> Iterator[Show]:
    """With None, the line is shown in a terminal or a notebook."""
    if callable(progress):
        yield progress
        return
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    began = time.monotonic()
    due = began + _DELAY_S
    width = 0

    def show(stage: str, done: float) -> None:
        nonlocal due, width
        now = time.monotonic()
        if progress and now >= due:
            text = f"gpulap: {stage}{f' {done:.0%}' if done else ''}, {now - began:.0f} s"
            due, width = now + _PERIOD_S, max(width, len(text))
            print(f"\r{text:{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
