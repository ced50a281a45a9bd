"""Calls the two functions of a comparison with arrays of their own libraries."""

import copy
import dataclasses
import importlib
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import detached
from ._errors import Error, WrongResultError
from ._progress import Show

# For the package of an array's type: the module that has `from_dlpack`.
_LIBRARIES = {
    "torch": "torch",
    "cupy": "cupy",
    "numpy": "numpy",
    "jax": "jax.dlpack",
    "jaxlib": "jax.dlpack",
}

Leaf = Callable[[str, Any], Any]


def map_leaves(leaf: Leaf, name: str, value: Any) -> Any:
    """A copy of nested tuples, lists, dictionaries and dataclasses, with new leaves."""
    if isinstance(value, Mapping):
        mapping = copy.copy(value) if isinstance(value, dict) else {}
        for key, it in value.items():
            mapping[key] = map_leaves(leaf, f"{name}[{key!r}]", it)
        return mapping
    if isinstance(value, list | tuple):
        parts = [map_leaves(leaf, f"{name}[{at}]", it) for at, it in enumerate(value)]
        make: Callable[[list[Any]], Any] = getattr(value, "_make", type(value))
        return make(parts)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            part = map_leaves(leaf, f"{name}.{field.name}", getattr(value, field.name))
            object.__setattr__(value, field.name, part)
        return value
    return leaf(name, value)


def _package(array: object) -> str:
    """The library whose own type of array this is, or is derived from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(array).__mro__)
    return next((it for it in packages if it in _LIBRARIES), "")


def _is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__")


class Calls:
    """The native module makes new arrays for each call, and times it."""

    def __init__(
        self,
        functions: tuple[Callable[..., Any], Callable[..., Any]],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        progress: Show,
    ) -> None:
        self._functions = functions
        self._arguments = arguments
        self._keywords = keywords
        self.progress = progress
        self.arrays: list[Any] = []
        """The arrays among the arguments, each once."""
        self.names: list[str] = []
        """What each of those is called, and then each result."""
        self._map_arguments(self._note_argument)
        self._positions = {id(array): at for at, array in enumerate(self.arrays)}
        self._results: list[tuple[str, object]] | None = None
        self._spoilers: list[Callable[[], Any]] = []

    def name(self, position: int) -> str:
        return self.names[position]

    def bind(
        self, is_candidate: bool, lent: Sequence[Any], spoils: bool
    ) -> Callable[[], list[Any]]:
        """Returns a function that makes the call, and returns the arrays among its results."""
        arrays = [_like(original, it) for original, it in zip(self.arrays, lent)]
        arguments, keywords = self._map_arguments(
            lambda _, it: arrays[self._positions[id(it)]] if _is_array(it) else it
        )
        if spoils:
            # A library's allocator hands these out again, for the call's results.
            _ = [spoil() for spoil in self._spoilers]
        function = self._functions[is_candidate]

        def call() -> list[Any]:
            try:
                return self._arrays_of(function(*arguments, **keywords), arrays)
            except SystemExit as cause:
                # Its status could pass for that of a judge who has found nothing wrong.
                raise RuntimeError("the function tried to end the process") from cause

        return call

    def _map_arguments(self, leaf: Leaf) -> tuple[list[Any], dict[str, Any]]:
        arguments = [
            map_leaves(leaf, f"argument {at}", it) for at, it in enumerate(self._arguments)
        ]
        keywords = {
            key: map_leaves(leaf, f"argument {key}", it) for key, it in self._keywords.items()
        }
        return arguments, keywords

    def _note_argument(self, name: str, value: Any) -> Any:
        if _is_array(value) and all(value is not it for it in self.arrays):
            if not _package(value) or isinstance(value, np.ma.MaskedArray):
                raise Error(
                    f"{name} is a {type(value)}; give a plain array of PyTorch, CuPy, JAX or NumPy"
                )
            self.arrays.append(value)
            self.names.append(name)
        return value

    def _arrays_of(self, result: Any, arguments: Sequence[Any]) -> list[Any]:
        leaves: list[tuple[str, Any]] = []
        map_leaves(lambda name, it: leaves.append((name, it)), "result", _plain(result))
        # The order of a dictionary does not matter.
        leaves.sort(key=lambda it: it[0])
        for name, argument in zip(self.names, arguments):
            if getattr(argument, "requires_grad", False):
                leaves.append((f"the gradient of {name}", argument.grad))
        arrays = [(name, it) for name, leaf in leaves if (it := _as_array(leaf)) is not None]
        kinds = [(name, _kind(it)) for name, it in leaves]
        if self._results is None:
            self._take_as_reference(leaves, arrays)
            self._results = kinds
        if kinds != self._results:
            found, expected = next(it for it in _pairs(kinds, self._results) if it[0] != it[1])
            raise WrongResultError(f"it returns {found}, where the reference returns {expected}")
        for _, array in arrays:
            # JAX launches its work from another thread.
            if hasattr(array, "block_until_ready"):
                array.block_until_ready()
        return [detached(array) for _, array in arrays]

    def _take_as_reference(
        self, leaves: Sequence[tuple[str, Any]], arrays: Sequence[tuple[str, Any]]
    ) -> None:
        for name, leaf in leaves:
            if _as_array(leaf) is None and not isinstance(leaf, str | None):
                raise Error(f"the reference's {name} is a {type(leaf)}; return arrays or numbers")
        self.names += [name for name, _ in arrays]
        self._spoilers = [spoiler for _, it in arrays if (spoiler := _spoiler(it))]


def _plain(result: Any) -> Any:
    """Some tuples, such as those of `torch.max`, cannot be made of anything but tensors."""
    return tuple(map(_plain, result)) if isinstance(result, list | tuple) else result


def _as_array(leaf: Any) -> Any:
    """A Python float has most likely been computed in single precision, if it fits that."""
    if isinstance(leaf, bool | int | float | np.generic):
        if type(leaf) is float and math.isfinite(leaf) and leaf and not 1e-45 < abs(leaf) < 3.4e38:
            raise WrongResultError(f"it returns {leaf}, and a Python float is compared as an f32")
        return np.array(leaf, np.float32 if type(leaf) is float else None)
    return leaf if _is_array(leaf) else None


def _kind(leaf: Any) -> object:
    """A subclass of a library's array could put its work off until it is read."""
    if isinstance(leaf, str | None):
        return leaf
    if isinstance(leaf, bool | int | float | np.generic):
        return "a number"
    torch = sys.modules.get("torch")
    return torch.Tensor if torch and type(leaf) is torch.nn.Parameter else type(leaf)


def _pairs(found: Sequence[tuple[str, object]], expected: Sequence[tuple[str, object]]) -> Any:
    for at in range(max(len(found), len(expected))):
        yield [
            f"{it[at][1]} as {it[at][0]}" if at < len(it) else "no more" for it in (found, expected)
        ]


def _like(original: Any, lent: Any) -> Any:
    """An array of the same library on the memory that gpulap lends."""
    array = importlib.import_module(_LIBRARIES[_package(original)]).from_dlpack(lent)
    return array.requires_grad_() if getattr(original, "requires_grad", False) else array


def _spoiler(result: Any) -> Callable[[], Any] | None:
    """A function that allocates as much as the result takes, and fills it with NaN."""
    package = _package(result)
    if package == "torch":
        torch, size, device = sys.modules["torch"], result.nbytes, result.device
        return lambda: torch.full((size,), 255, dtype=torch.uint8, device=device)
    if package in ("cupy", "numpy"):
        library, size = sys.modules[package], result.nbytes
        return lambda: library.full(size, 255, "uint8")
    # JAX has no arrays that are not initialized.
    return None
