"""Opens what the commands have written."""

from typing import Any

from ._capture import Capture
from ._folders import Folder, PathLike
from ._recording import Recording


def load(path: PathLike, *more: PathLike) -> Any:
    """Opens a `Capture`, or one or more folders as a `Recording`, by what the folder holds."""
    folders = [Folder(each) for each in (path, *more)]
    if not more and (folders[0].path / "capture.toml").exists():
        return Capture(folders[0])
    recording = Recording(folders)
    # A folder that holds no recording is refused now.
    _ = recording._opened
    return recording
