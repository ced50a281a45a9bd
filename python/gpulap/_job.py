"""One call of `run`, `bench` or `explain`, which can be sent to another process."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _command
from ._display import Page
from ._errors import Error
from ._progress import Show
from ._sources import Files, KernelLike, Source, as_source, portable

# The keywords whose values may be arrays.
_VALUES = "inputs", "constants", "expect"

# The flags that the package sets itself, and what to use instead.
_OWN_FLAGS = {
    "html": "the result's `page.save`",
    "output": "the `outputs` of `run`",
    "format": "the result's `json`",
}


def _with_values(convert: Callable[[Any], Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with each of their values that may be an array converted."""
    converted = dict(options)
    for name in _VALUES:
        values = options.get(name)
        if isinstance(values, Mapping):
            converted[name] = {index: convert(it) for index, it in values.items()}
        elif isinstance(values, list | tuple):
            converted[name] = [convert(it) for it in values]
        elif values is not None:
            raise TypeError(f"give {name} as a list, or as a dictionary by index")
    return converted


@dataclass(frozen=True)
class Job:
    """Its paths are relative to `cwd`."""

    kernel: Source
    against: Sequence[Source]
    options: Mapping[str, Any]
    cwd: str = field(default_factory=os.getcwd)

    @staticmethod
    def of(
        kernel: KernelLike, against: KernelLike | Sequence[KernelLike], options: dict[str, Any]
    ) -> "Job":
        for name in options.keys() & _OWN_FLAGS.keys():
            raise TypeError(f"{name} is not taken; use {_OWN_FLAGS[name]}")
        if isinstance(options.get("inputs"), Mapping) and not os.path.isdir(as_source(kernel).code):
            raise TypeError("only a capture's inputs are replaced by index; give these as a list")
        options = _with_values(portable, options)
        edits = [against] if isinstance(against, str | os.PathLike | Source) else against
        return Job(as_source(kernel), [as_source(it) for it in edits], options)

    @contextmanager
    def staged(self) -> Iterator["Staged"]:
        with tempfile.TemporaryDirectory(prefix="gpulap-") as folder:
            yield Staged(self, Path(folder))

    def measure(
        self, command: str, show: Show | None, **more: object
    ) -> tuple[dict[str, Any], Page | None]:
        """Returns the command's JSON, and its page."""
        with self.staged() as staged:
            file = staged.folder / "page.html"
            document = staged.call(command, show, html=file, **more)
            page = Page(staged.files.hide(file.read_text("utf-8"))) if file.exists() else None
            return document, page


class Staged:
    """A job whose texts and arrays are in files."""

    def __init__(self, job: Job, folder: Path) -> None:
        self.folder = folder
        self.files = Files(folder)
        self._cwd = job.cwd
        self._kernel = self.files.kernel(job.kernel, "baseline")
        self._options = {"language": job.kernel.language, **job.kernel.settings(), **job.options}
        if self._kernel.startswith(str(folder)) or os.path.isdir(self._kernel):
            self._options["language"] = None
        edits = enumerate(job.against, 1)
        self._options["against"] = [self.files.variant(it, f"edit{number}") for number, it in edits]
        self._options = _with_values(self.files.value, self._options)

    def call(self, command: str, show: Show | None, **more: object) -> dict[str, Any]:
        flags = _command.flags({**self._options, **more, "format": "json"})
        try:
            printed = _command.call([command, *flags, "--", self._kernel], show, self._cwd)
        except Error as error:
            raise Error(self.files.hide(str(error))) from None
        document = _command.parse(self.files.hide(printed))
        # The command that runs the best variant in the program would name a file that is gone.
        best = _command.parse(printed).get("best")
        if best and best != document["best"]:
            document["best"]["replace"] = None
        return document
