"""The arrays of captures and of results."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._folders import ensure_may_write


@dataclass(frozen=True, eq=False)
class Array:
    """Typed numbers on the host. `np.asarray` and any library's `from_dlpack` take a copy.

    NumPy has no bf16, so `np.asarray` widens that to float32. DLPack keeps it.
    """

    _values: _native.Array = field(repr=False)
    name: str = ""

    @property
    def type(self) -> str:
        """The type of its numbers, such as `f32` or `bf16`."""
        return self._values.type_name()

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length on each axis. Only the arrays of images have several axes in a capture."""
        return tuple(self._values.shape())

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes it in the format that the path's extension names, as `--output` does."""
        ensure_may_write(path, force)
        self._values.save(path)

    def __repr__(self) -> str:
        return f"<gpulap.Array {self.name or 'of'} {'x'.join([*map(str, self.shape), self.type])}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a gpulap.Array cannot be given to NumPy without a copy")
        contents = self._values.contents()
        if self.type == "bf16":
            numbers = (np.frombuffer(contents, "<u2").astype("<u4") << 16).view("<f4")
        else:
            numbers = np.frombuffer(contents, f"<{self.type[0]}{int(self.type[1:]) // 8}")
        return np.asarray(numbers.reshape(self.shape), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._values.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.type, self.shape, bytes(self._values.contents()), self.name)


def _restore(type_name: str, shape: tuple[int, ...], contents: bytes, name: str) -> Array:
    return Array(_native.Array.from_bytes(type_name, shape, contents), name)


def detached(array: Any) -> Any:
    """PyTorch lends no tensor that has a gradient, and would lose a sign that it has put off."""
    return array.detach().resolve_conj().resolve_neg() if hasattr(array, "resolve_neg") else array


def copy_of(array: Any) -> Array:
    """Copies an array of any library, on the host or on a CUDA device, or a list of numbers."""
    if isinstance(array, Array):
        return array
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        numbers = np.asarray(array)
        if numbers.dtype.name == "bfloat16":
            return _restore("bf16", numbers.shape, numbers.tobytes(), "")
        if numbers.dtype.kind not in "biufc":
            raise TypeError(f"an array must hold numbers, and not {numbers.dtype}")
        array = np.array(numbers, numbers.dtype.newbyteorder("="))
    return Array(_native.Array.copy_of(detached(array)))
