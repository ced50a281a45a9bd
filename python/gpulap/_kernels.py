"""Runs, times and explains kernels from files, texts and captures.

In each function, a kernel is a path, a capture, a text or a `Source`. A value is an array of any
library, a path, a number, or text such as `"1024xf32=random"`. Further keywords are the command's
flags, such as `groups=(64, 64)`, `defines={"TILE": 16}` or `rtol=1e-3`.
"""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from . import _native, _progress, _sweep
from ._arrays import Array
from ._errors import Error
from ._fields import from_json
from ._job import Job
from ._results import Benchmark, Explanation, Run
from ._sources import KernelLike

Values = Sequence[Any] | Mapping[int, Any]
"""One value for each binding in order, or for a capture the inputs to replace, by index."""

_USUAL_SHARDS = 8


def run(
    kernel: KernelLike,
    inputs: Values = (),
    *,
    constants: Sequence[Any] = (),
    expect: Mapping[int, Any] | None = None,
    **options: object,
) -> Run:
    """Runs a kernel once, on copies of the inputs, and returns what it writes."""
    job = Job.of(
        kernel, [], {"inputs": inputs, "constants": constants, "expect": expect, **options}
    )
    count = len(inputs)
    if os.path.isdir(job.kernel.code):
        count = len(_native.read_capture(Path(job.kernel.code))[1])
    with job.staged() as staged:
        files = [staged.folder / f"output {index}.npy" for index in range(count)]
        document = staged.call("run", None, output=dict(enumerate(files)))
        written = [output["index"] for output in document["outputs"]]
        outputs = {index: Array(_native.Array.open(files[index])) for index in written}
    return from_json(Run, document, outputs=outputs)


def bench(
    kernel: KernelLike,
    inputs: Values = (),
    *,
    against: KernelLike | Sequence[KernelLike] = (),
    constants: Sequence[Any] = (),
    sweep: Mapping[str | int, Any] | None = None,
    where: str | Sequence[str] | None = None,
    executor: Executor | None = None,
    shards: int = _USUAL_SHARDS,
    device: str | Sequence[str] = "default",
    progress: bool | _progress.Show | None = None,
    **options: object,
) -> Benchmark:
    """Times a kernel, and says whether each variant is faster and still right.

    `sweep` has a list of values for each macro or constant. With an `executor`, it runs in this many
    `shards`, and each takes whichever `device` of a list is free on its worker's host. Workers on
    other hosts need gpulap, and the same paths for any kernel or capture that is given by its path.
    """
    given = {"inputs": inputs, "constants": constants, "sweep": sweep, "where": where}
    job = Job.of(kernel, against, given | options)
    devices = [device] if isinstance(device, str) else list(device)
    if not devices or shards < 1 or (executor is None and len(devices) > 1):
        raise Error("give one device, or else an executor with at least one device and shard")
    if executor is not None and not sweep:
        raise Error("an executor shares out the points of a sweep; give `sweep` too")
    with _progress.showing(progress) as show:
        if executor is None:
            document, page = job.measure("bench", show, device=devices[0], progress=True)
        else:
            document, page = _sweep.spread(job, executor, shards, devices, show)
    return from_json(Benchmark, document, page=page)


def explain(
    kernel: KernelLike,
    inputs: Values = (),
    *,
    constants: Sequence[Any] = (),
    against: KernelLike | Sequence[KernelLike] = (),
    progress: bool | _progress.Show | None = None,
    **options: object,
) -> Explanation:
    """Says why a kernel is slow, on which line, and how fast it could be."""
    job = Job.of(kernel, against, {"inputs": inputs, "constants": constants, **options})
    with _progress.showing(progress) as show:
        document, page = job.measure("explain", show)
    return from_json(Explanation, document, page=page)
