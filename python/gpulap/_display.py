"""Tables as text and as HTML, and pages."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ._folders import ensure_may_write


def duration(ns: float | None) -> str:
    if ns is None:
        return ""
    for unit, size in ("s", 1e9), ("ms", 1e6), ("µs", 1e3):
        if ns >= 0.9995 * size:
            return (
                f"{ns / size:#.3g}".rstrip(".") + f" {unit}" if ns < 1e12 else f"{ns / 1e9:.0f} s"
            )
    return f"{ns:.0f} ns"


def ratio(value: float | None, low: float | None = None, high: float | None = None) -> str:
    if value is None:
        return ""
    return f"{value:.3f}x" + (f" ({low:.3f} to {high:.3f})" if low and high else "")


def _printable(text: str) -> str:
    """Names come from users' programs, and must not act on a terminal."""
    return "".join(it if it.isprintable() else it.encode("unicode_escape").decode() for it in text)


@dataclass(frozen=True)
class Listing:
    """A table, and the sentences below it."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        rows = [[_printable(cell) for cell in row] for row in [self.headings, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows if self.rows]
        return "\n".join([*lines, *map(_printable, self.notes)])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            opening = f'<{tag} style="text-align: left">'
            return f"<tr>{''.join(f'{opening}{html.escape(it)}</{tag}>' for it in cells)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        table = f"<table><thead>{row('th', self.headings)}</thead><tbody>{body}</tbody></table>"
        return (table if body else "") + "".join(f"<p>{html.escape(it)}</p>" for it in self.notes)


class Listed:
    """A result that prints as a table, and shows as one in a notebook."""

    def _listing(self) -> Listing:
        raise NotImplementedError

    def __str__(self) -> str:
        return self._listing().text()

    def _repr_html_(self) -> str:
        return self._listing().html()


@dataclass(frozen=True)
class Page:
    """An HTML page that needs no network. A notebook shows it in a frame."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes it to a file."""
        ensure_may_write(path, force)
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 40em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'
