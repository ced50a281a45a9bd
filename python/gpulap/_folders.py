"""The folders of recordings and captures, which are temporary unless the user names them."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from ._errors import Error

PathLike = str | os.PathLike[str]


class Folder:
    """A folder's path. A temporary one is removed with this object, and is pickled whole."""

    def __init__(self, path: PathLike | None, name: str = "") -> None:
        self.is_temporary = path is None
        if path is None:
            parent = tempfile.mkdtemp(prefix="gpulap-")
            weakref.finalize(self, remove_if_own, parent, os.getpid())
            path = Path(parent, name)
        self.path = Path(path).expanduser().absolute()

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_temporary:
            return Folder, (self.path,)
        files = (it for it in self.path.rglob("*") if it.is_file())
        return _restore, (
            self.path.name,
            {it.relative_to(self.path): it.read_bytes() for it in files},
        )


def ensure_may_write(path: PathLike, force: bool) -> None:
    if not force and os.path.lexists(path):
        raise Error(
            f"{os.fspath(path)} exists; name another file, or pass force=True to replace it"
        )


def remove_if_own(folder: PathLike, owner: int) -> None:
    """A forked child leaves its parent's folders alone."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _restore(name: str, files: dict[Path, bytes]) -> Folder:
    folder = Folder(None, name)
    for relative, contents in files.items():
        (folder.path / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / relative).write_bytes(contents)
    return folder
