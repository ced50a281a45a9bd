"""Spreads a sweep over the workers of an executor."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ._display import Page
from ._job import Job
from ._progress import Show

_MAX_FINALISTS = 8
_POLL_S = 0.1

# They make the same URI mean another GPU.
_VISIBILITY = "CUDA_VISIBLE_DEVICES", "MESA_VK_DEVICE_SELECT"

Measured = tuple[dict[str, Any], Page | None]


def spread(
    job: Job, executor: Executor, shards: int, devices: Sequence[str], show: Show
) -> Measured:
    """Measures each shard beside the baseline, and then the best points of all in one final."""
    futures = [
        executor.submit(_measure, job, devices, {"shard": f"{number}/{shards}"})
        for number in range(1, shards + 1)
    ]
    heats = [document for document, _ in _results(futures, "sweeping", show)]
    ranked = _ranked(heats)
    edits = _edits(heats)
    leaders = [it["name"] for it in ranked if (it["speedup"] or 0) > 1 and it["name"] not in edits]
    final, page = heats[0], None
    notes = [f"The sweep ran in {shards} shards, each beside its own baseline."]
    if leaders:
        finalists = {"points": leaders[:_MAX_FINALISTS]}
        unbounded = replace(job, options={**job.options, "budget": None})
        future = executor.submit(_measure, unbounded, devices, finalists)
        ((final, page),) = _results([future], "measuring the best again", show)
        heats.insert(0, final)
        notes.append("The best points were measured again on one device, and come first.")
    devices_used = _distinct([it["device"] for it in heats])
    warnings = _distinct([warning for it in heats for warning in it["warnings"]])
    if len(devices_used) > 1:
        warnings.append(f"The shards ran on unlike devices: {', '.join(devices_used)}.")
    first = final["variants"] if leaders else final["variants"][:1]
    merged = {
        "variants": sorted(
            _by_name(first + ranked), key=lambda it: it is not first[0] and not it["median_ns"]
        ),
        "left_out": _by_name([each for it in heats for each in it["left_out"]]),
        "warnings": warnings,
        "notes": _distinct(notes + final["notes"]),
    }
    return final | merged, page


def _edits(heats: Sequence[dict[str, Any]]) -> set[str]:
    """The variants that are no points of the sweep are in every shard."""
    return set.intersection(*({it["name"] for it in heat["variants"]} for heat in heats))


def _ranked(heats: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A variant that is wrong in any shard is wrong."""
    variants = [each for it in heats for each in it["variants"][1:]]
    variants = _by_name(sorted(variants, key=lambda it: it["verdict"] != "wrong"))
    return sorted(variants, key=lambda it: -(it["speedup"] or 0))


def _by_name(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first row with each name."""
    firsts: dict[str, dict[str, Any]] = {}
    for row in rows:
        firsts.setdefault(row["name"], row)
    return list(firsts.values())


def _distinct(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _results(futures: Sequence["Future[Measured]"], stage: str, show: Show) -> list[Measured]:
    try:
        while True:
            done, pending = wait(futures, _POLL_S)
            for future in done:
                future.result()
            if not pending:
                return [future.result() for future in futures]
            show(stage, len(done) / len(futures))
    finally:
        for future in futures:
            future.cancel()


def _measure(job: Job, devices: Sequence[str], selection: Mapping[str, object]) -> Measured:
    if not os.path.isdir(job.cwd):
        # A job of texts and arrays needs none of the caller's files.
        job = replace(job, cwd=tempfile.gettempdir())
    with _free_device(devices) as device:
        return job.measure("bench", None, device=device, **selection)


@contextmanager
def _free_device(devices: Sequence[str]) -> Iterator[str]:
    """Waits for a device that no other worker of this host is using, which would spoil both times."""
    with ExitStack() as files:
        locks = []
        for device in devices:
            identity = repr([device, *map(os.environ.get, _VISIBILITY)]).encode()
            name = f"gpulap-device-{os.getuid()}-{hashlib.sha256(identity).hexdigest()[:16]}"
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            locks.append(os.open(Path(tempfile.gettempdir(), name), flags, 0o600))
            files.callback(os.close, locks[-1])
        while True:
            for device, lock in zip(devices, locks):
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
            else:
                time.sleep(_POLL_S)
                continue
            yield device
            return
