"""Makes typed results from the command's JSON."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def from_json(kind: type[T], document: Mapping[str, Any], **given: object) -> T:
    """Fills a dataclass's fields by name. A field called `json` gets the whole document."""
    values = {
        name: document if name == "json" else _convert(hint, document.get(name))
        for name, hint in _hints(kind).items()
        if name not in given
    }
    return kind(**values, **given)


def _convert(hint: Any, value: Any) -> Any:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is list:
        return [_convert(parts[0], each) for each in value or []]
    if value is None:
        return None
    if origin is types.UnionType:
        return _convert(parts[0], value)
    return (
        from_json(hint, value)
        if isinstance(hint, type) and dataclasses.is_dataclass(hint)
        else value
    )
