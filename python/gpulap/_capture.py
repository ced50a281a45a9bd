"""Captures: making and reading them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _command, _native
from ._arrays import Array
from ._display import Listed, Listing, duration
from ._folders import Folder, PathLike
from ._results import Kernel


class Capture(Listed):
    """One dispatch with its real inputs. `load` and `capture` make one.

    Memory that the kernel did not touch is left out of a capture, and reads as zeros.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        described, arrays = _native.read_capture(folder.path)
        self.json: dict[str, Any] = json.loads(described)
        """What `--describe` says of it, such as its `groups` and `constants`."""
        self.name: str = self.json["name"]
        """The kernel's name."""
        self.inputs = [Array(before, name) for name, before, _ in arrays]
        """What each input held before the dispatch, by its index."""
        self.outputs = [Array(after, name) for name, _, after in arrays]
        """What each held after the dispatch, in the program."""

    @property
    def path(self) -> Path:
        """Its folder. A temporary one lasts as long as this object."""
        return self._folder.path

    def emit_source(self, path: PathLike, *, force: bool = False) -> None:
        """Writes its kernel as source to edit. It fails unless that computes the same."""
        flags = _command.flags({"emit_source": path, "force": force})
        _command.call(["run", *flags, str(self.path)])

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Capture, (self._folder,)

    def __repr__(self) -> str:
        return f"<gpulap.Capture of {self.name} in {self.path}>"

    def _listing(self) -> Listing:
        rows = [
            [str(index), it.name, "x".join([*map(str, it.shape), it.type])]
            for index, it in enumerate(self.inputs)
        ]
        grid, time = "x".join(map(str, self.json["groups"])), duration(self.json["duration_ns"])
        title = f"{self.name}: a grid of {grid}{time and f' in {time}'} on {self.json['device']}."
        return Listing(["Input", "Name", "Type"], rows, [title])


def capture(
    command: Sequence[object],
    kernel: str | Kernel,
    output: PathLike | None = None,
    *,
    check: bool = True,
    cwd: PathLike | None = None,
    env: Mapping[str, str] | None = None,
    **options: object,
) -> Capture:
    """Runs a program, and captures one dispatch of a kernel.

    `kernel` is a name, a glob or an id. For one of a recording's kernels, a typical dispatch is
    chosen. Further keywords are the flags of `gpulap capture`, and the others are as for `record`.
    """
    if not isinstance(kernel, Kernel):
        choice = _command.flags({"kernel": kernel})
    elif options.keys() & {"nth", "groups"} or not kernel.json.get("capture_args"):
        choice = _command.flags({"kernel": kernel.id})
    else:
        choice = kernel.json["capture_args"]
    folder = Folder(output, "kernel.lapcap")
    flags = _command.flags({"output": folder.path, "quiet": True, **options})
    _command.launch(["capture", *choice, *flags], command, check, cwd=cwd, env=env)
    return Capture(folder)
