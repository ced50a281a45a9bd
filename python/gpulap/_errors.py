"""The package's exceptions."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """One of a compiler's errors."""

    file: str
    line: int
    column: int | None
    message: str


class Error(Exception):
    """A failure, with the message that the command would print.

    A kernel or function that is wrong is a result, and raises nothing.
    """

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


class WrongResultError(Exception):
    """A function has returned something unlike the reference's result. Its text is a clause."""
