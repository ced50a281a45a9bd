"""Recordings: making, reading, comparing and exporting them."""

import functools
import json
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _command, _native
from ._display import Listing, Page, duration
from ._errors import Error
from ._fields import from_json
from ._folders import Folder, PathLike
from ._results import Diff, Kernel, KernelChange

_SHOWN_KERNELS = 20
_SHOWN_NAME = 100


class Table:
    """Rows in Arrow's memory, which `polars.DataFrame`, `pyarrow.table` and DuckDB take uncopied."""

    def __init__(self, native: _native.Table) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return self._native.columns()

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<gpulap.Table of {len(self)} rows: {', '.join(self.columns)}>"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()


class Recording:
    """The GPU work of one or more runs. `load`, `record` and `profile` make one."""

    def __init__(
        self, folders: Sequence[Folder], start: float | None = None, until: float | None = None
    ) -> None:
        self._folders = folders
        self._window = {"start": start, "until": until}
        self._is_finished = True

    @property
    def path(self) -> Path:
        """Its first folder. A temporary one lasts as long as this object."""
        return self._folders[0].path

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The JSON of `gpulap report`, with fields such as `busy_ns`, `idle` and `devices`."""
        document: dict[str, Any] = json.loads(self._opened.report(_query("kernels"), "json"))
        return document

    @functools.cached_property
    def kernels(self) -> list[Kernel]:
        """Its kernels, with the largest total time first."""
        return [from_json(Kernel, row) for row in self.summary["kernels"]]

    @property
    def warnings(self) -> list[str]:
        """What is missing from it or doubtful, as sentences."""
        return list(self.summary["warnings"])

    def view(
        self,
        name: str = "kernels",
        *,
        kernel: str | None = None,
        sort: str | None = None,
        top: int | None = None,
        split: bool = False,
    ) -> Table:
        """The rows of one of the views of `gpulap report`, such as `dispatches` or `stacks`."""
        table, said = self._opened.table(_query(name, kernel, sort, top, split))
        for warning in said:
            warnings.warn(warning, stacklevel=2)
        return Table(table)

    def between(self, start: float | None = None, until: float | None = None) -> "Recording":
        """Only the work that starts between these times, in seconds since the recording's start."""
        first, last = self._window.values()
        start = max(start or 0, first or 0)
        until = min((it for it in (until, last) if it is not None), default=None)
        if until is not None and start >= until:
            raise Error(f"nothing lies from {start} s until {until} s; pass a later `until`")
        return Recording(self._folders, start or None, until)

    def diff(self, new: "Recording | PathLike", **options: object) -> Diff:
        """Like `gpulap.diff`, with this as the old recording."""
        return diff(self, new, **options)

    def export(self, path: PathLike, *, to: str | None = None, force: bool = False) -> None:
        """Writes it for another tool, in the format that `to` or the path's extension names."""
        options = {"output": path, "to": to, "force": force, **self._window}
        _command.call(["export", *_command.flags(options), *self._paths])

    def page(self) -> Page:
        """Its page, with the timeline and the flame graph."""
        with tempfile.TemporaryDirectory() as folder:
            self.export(file := Path(folder, "page.html"))
            return Page(file.read_text(encoding="utf-8"))

    @property
    def _paths(self) -> list[str]:
        if not self._is_finished:
            raise Error("the block is still being recorded; read its recording after the `with`")
        return [str(folder.path) for folder in self._folders]

    @functools.cached_property
    def _opened(self) -> _native.Recording:
        start, until = (round(it * 1e9) if it else None for it in self._window.values())
        return _native.Recording([*map(Path, self._paths)], start, until)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recording, (self._folders, *self._window.values())

    def __repr__(self) -> str:
        return f"<gpulap.Recording {self.path}>"

    def __str__(self) -> str:
        return self._opened.report(_query("kernels", top=_SHOWN_KERNELS), "table").rstrip()

    def _repr_html_(self) -> str:
        def row(it: Kernel) -> list[str]:
            name = it.name[:_SHOWN_NAME] + "…" * (len(it.name) > _SHOWN_NAME)
            line = f"{Path(it.caller_file).name}:{it.caller_line}" if it.caller_file else ""
            share = "" if it.share is None else f"{it.share:.1%}"
            return [name, share, str(it.count), duration(it.total_ns), duration(it.median_ns), line]

        rows = [row(it) for it in self.kernels[:_SHOWN_KERNELS]]
        notes = [f"Kernels: {len(self.kernels)}. Dispatches: {self.summary['dispatches']}."]
        headings = ["Kernel", "Share", "Count", "Total", "Median", "Launched from"]
        return Listing(headings, rows, notes + self.warnings).html()


def _query(
    view: str,
    kernel: str | None = None,
    sort: str | None = None,
    top: int | None = None,
    split: bool = False,
) -> dict[str, object]:
    return {"view": view, "kernel": kernel, "sort": sort, "top": top, "split": split}


def record(
    command: Sequence[object],
    output: PathLike | None = None,
    *,
    check: bool = True,
    cwd: PathLike | None = None,
    env: Mapping[str, str] | None = None,
    **options: object,
) -> Recording:
    """Runs a program, given as a list of words, and records its GPU work.

    Without `output`, the recording is temporary. `check`, `cwd` and `env` are as for
    `subprocess.run`, and further keywords are the flags of `gpulap record`.
    """
    folder = Folder(output, "run.lap")
    flags = _command.flags({"output": folder.path, "quiet": True, **options})
    _command.launch(["record", *flags], command, check, cwd=cwd, env=env)
    return Recording([folder])


Recordings = Recording | PathLike | Sequence[Recording | PathLike]


def diff(old: Recordings, new: Recordings, **options: object) -> Diff:
    """Says which kernels have got faster or slower. Several runs on each side give surer verdicts.

    Further keywords are the flags of `gpulap diff`.
    """
    sides = {"old": _paths(old), "new": _paths(new)}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "page.html")
        has_page = options.get("by") != "line"
        flags = _command.flags({**sides, "html": file if has_page else None, **options})
        document = _command.parse(_command.call(["diff", "--format=json", *flags]))
        page = Page(file.read_text(encoding="utf-8")) if file.exists() else None
    rows = document["kernels" if "kernels" in document else "lines"]
    return from_json(
        Diff, document, kernels=[from_json(KernelChange, it) for it in rows], page=page
    )


def _paths(side: Recordings) -> list[str]:
    if isinstance(side, Recording):
        if any(side._window.values()):
            raise Error("a diff cuts both sides alike; pass `start` and `until` to it instead")
        return side._paths
    if isinstance(side, Sequence) and not isinstance(side, str):
        return [path for each in side for path in _paths(each)]
    return [_command.word(side)]
