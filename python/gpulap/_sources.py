"""Kernels and values as the command takes them: in files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _command
from ._errors import Error

_EXTENSIONS = {"glsl": "comp", "cuda": "cu", "triton": "py", "spirv": "spv"}

# What only a kernel in each language has. Slang looks like HLSL, so it must be named.
_SIGNS = {
    "glsl": r"^\s*#\s*version\b",
    "wgsl": r"@compute\b",
    "triton": r"@triton\.jit\b",
    "cuda": r"\b__global__\b",
    "ptx": r"\.entry\b",
    "hlsl": r"\[\s*numthreads\b",
}


@dataclass(frozen=True)
class Source:
    """A kernel's text or path, with the settings that `--against FILE?…` gives one variant.

    `name` is what results call it. The language of a text is told from the text, unless it is given.
    """

    code: str | os.PathLike[str] = field(repr=False)
    _: KW_ONLY
    name: str | None = None
    language: str | None = None
    entry: str | None = None
    groups: int | str | Sequence[int | str] | None = None
    block: int | str | Sequence[int | str] | None = None
    defines: Mapping[str, object] | None = None
    spec: Mapping[str | int, object] | None = None

    def settings(self) -> dict[str, object]:
        """Its settings, as keywords of `bench`."""
        names = "entry", "groups", "block", "defines", "spec"
        return {name: value for name in names if (value := getattr(self, name)) is not None}


KernelLike = str | os.PathLike[str] | Source


def as_source(kernel: KernelLike) -> Source:
    return kernel if isinstance(kernel, Source) else Source(kernel)


def portable(value: Any) -> Any:
    """A value that can be pickled: text, a path, or an array on the host."""
    if isinstance(value, str | os.PathLike):
        return value
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        kind = "f32" if isinstance(value, float) else "i32" if value < 0 else "u32"
        return f"{kind}={+value}"
    return _arrays.copy_of(value)


class Files:
    """Writes texts and arrays into a temporary folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._values = 0

    def kernel(self, source: Source, usual_name: str) -> str:
        """The path of a kernel's file."""
        code = source.code
        if not isinstance(code, str) or not re.search(r"[\n{]", code):
            return os.path.expanduser(code)
        language = (source.language or _language(code)).lower()
        name = source.name or usual_name
        if not re.fullmatch(r"[\w. +-]+", name):
            raise Error(f"{name!r} cannot name a source; use letters, digits, spaces and ._+-")
        extension = "." + _EXTENSIONS.get(language, language)
        file = self._folder / (name.removesuffix(extension) + extension)
        if file.exists():
            raise Error(f"two sources are named {name!r}; give each a name of its own")
        file.write_text(code, encoding="utf-8")
        return str(file)

    def variant(self, source: Source, usual_name: str) -> str:
        """The value of `--against`."""
        pairs = [f"language={source.language}"] if source.language else []
        for name, value in source.settings().items():
            if isinstance(value, Mapping):
                key = "D" if name == "defines" else name
                pairs += [f"{key}={it}={_command.word(each)}" for it, each in value.items()]
            else:
                pairs.append(f"{name}={_command.word(value)}")
        return self.kernel(source, usual_name) + ("?" + "&".join(pairs) if pairs else "")

    def value(self, value: str | os.PathLike[str] | _arrays.Array) -> str:
        """The value of `--input`."""
        if not isinstance(value, _arrays.Array):
            return value if isinstance(value, str) else f"@{os.fspath(value)}"
        self._values += 1
        value.save(file := self._folder / f"value {self._values}.npy")
        return f"@{file}"

    def hide(self, text: str) -> str:
        """Leaves the folder out of a result, so that files have only their names there."""
        return text.replace(f"{self._folder}{os.sep}", "")


def _language(code: str) -> str:
    found = [name for name, sign in _SIGNS.items() if re.search(sign, code, re.MULTILINE)]
    if len(found) != 1:
        raise Error('the language of a source is not clear; give it as Source(text, language="…")')
    return found[0]
