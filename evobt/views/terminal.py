"""Text as lines for a terminal. No markup in it is read, and a long line is never cut."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from rich.table import Table

WIDTH = 80

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_GAP = (0, 2)  # rows and columns between cells
_UNLIMITED = 10**6  # a width at which rich never wraps a cell


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal obeys none."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def paragraph(text: str, style: str = "", *, bullet: str = "") -> list[Text]:
    lines = textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [Text(line, style) for line in lines]


def facts(values: Mapping[str, str], *, width: int = 10) -> list[Text]:
    """Labels take `width` columns, or more where one of them needs it."""
    width = max([width, *(len(label) + 1 for label in values)])
    return [
        Text.assemble((label.ljust(width), "bold"), printable(value))
        for label, value in values.items()
    ]


def table(
    rows: Sequence[Sequence[str]],
    *,
    groups: Sequence[str] = (),
    sizes: Sequence[int] = (),
    left: bool = False,
) -> list[Text]:
    """Rows under a first one of headings.

    `groups` share out all columns but the first: equally, unless `sizes` says how many each has.
    """
    from rich.rule import Rule
    from rich.table import Table

    if groups:
        edges = accumulate(sizes or [(len(rows[0]) - 1) // len(groups)] * len(groups), initial=1)
        parts = ([row[first:end] for row in rows] for first, end in pairwise(edges))
        grid = Table.grid(padding=_GAP)
        grid.add_row("", *(Rule(Text(name), characters="-") for name in groups))
        grid.add_row(_grid([row[:1] for row in rows], 1), *(_grid(part, 0) for part in parts))
    else:
        grid = _grid(rows, len(rows[0]) if left else 1)
    lines = Console(width=_UNLIMITED).render_lines(grid, pad=False)
    return [
        Text("".join(part.text for part in line).rstrip(), "bold" if n <= bool(groups) else "")
        for n, line in enumerate(lines)
    ]


def page(*blocks: Sequence[Text]) -> list[Text]:
    """The blocks that have lines, with an empty line between each two."""
    return [line for block in blocks if block for line in (Text(), *block)][1:]


def _grid(rows: Sequence[Sequence[str]], left: int) -> Table:
    """The first `left` columns are aligned to the left, and the others to the right."""
    from rich.table import Column, Table

    columns = (Column(justify="left" if n < left else "right") for n in range(len(rows[0])))
    grid = Table.grid(*columns, padding=_GAP)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid
