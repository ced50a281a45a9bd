"""Records a block of this process."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _environment, _native
from ._errors import Error
from ._folders import Folder, PathLike, remove_if_own
from ._recording import Recording

# With this set, importing the package leaves the environment alone.
_NO_LAYER = "GPULAP_NO_LAYER"

NOTHING_SEEN = (
    "gpulap saw no GPU in this process. On Vulkan, import gpulap before the first instance or "
    f"device is made, and leave {_NO_LAYER} unset. On ROCm, run the program under `gpulap record`"
)

_recorder: _native.Recorder | None = None
_in_block = threading.Lock()


def prepare_at_import() -> None:
    """Vulkan takes a layer only when an instance is made, which may be long before a block."""
    os.register_at_fork(after_in_child=_begin_anew)
    if not os.environ.get(_NO_LAYER):
        # A block tries again, and reports the failure.
        with suppress(Error):
            _prepared()


def _begin_anew() -> None:
    global _recorder, _in_block
    was_prepared, _recorder, _in_block = _recorder is not None, None, threading.Lock()
    if was_prepared:
        with suppress(Error):
            _prepared()


def _prepared() -> _native.Recorder:
    global _recorder
    if _recorder is None:
        _recorder = _native.Recorder()
        _environment.set_for_good(_recorder.variables())
        atexit.register(remove_if_own, _recorder.scratch(), os.getpid())
    return _recorder


@contextmanager
def recording(output: PathLike | None = None) -> Iterator[Recording]:
    """Like `profile`, but a recording without a GPU is no error."""
    lock, owner = _in_block, os.getpid()
    if not lock.acquire(blocking=False):
        raise Error("another block of this process is being recorded; let that end first")
    try:
        recorder, folder = _prepared(), Folder(output, "run.lap")
        try:
            folder.path.mkdir()
        except OSError as cause:
            raise Error(f"cannot make {folder.path}: {cause.strerror}; name a new folder") from None
        run = Recording([folder])
        run._is_finished = False
        with _environment.set_meanwhile(recorder.variables_for_period()):
            recorder.start()
            try:
                yield run
            finally:
                # A forked child leaves the block too, but the recording is its parent's.
                if os.getpid() == owner:
                    recorder.stop(folder.path)
                    run._is_finished = True
    finally:
        lock.release()


@contextmanager
def profile(output: PathLike | None = None) -> Iterator[Recording]:
    """Records the GPU work that any thread of this process submits within the block.

    The end of the block waits for that work, and the recording can be read from then on. Without
    `output`, it is temporary. CUDA can be recorded at any time, and Vulkan if gpulap was imported
    before the instance was made.
    """
    with recording(output) as run:
        yield run
    if run._is_finished and not run.summary["devices"] and not run.warnings:
        raise Error(NOTHING_SEEN)
