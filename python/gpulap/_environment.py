"""The environment variables that the package has changed in this process."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# For each variable: the user's own value or None, and ours.
_changed: dict[str, tuple[str | None, str]] = {}


def set_for_good(variables: Iterable[tuple[str, str]]) -> None:
    own = users_own()
    for name, value in variables:
        _changed[name] = own.get(name), value
        os.environ[name] = value


@contextmanager
def set_meanwhile(variables: Iterable[tuple[str, str]]) -> Iterator[None]:
    """Sets those of the variables that the user has not set."""
    added = {name: value for name, value in variables if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def users_own() -> dict[str, str]:
    """The environment without our lasting changes."""
    environment = dict(os.environ)
    for name, (theirs, ours) in _changed.items():
        if environment.get(name) == ours:
            del environment[name]
            if theirs is not None:
                environment[name] = theirs
    return environment
