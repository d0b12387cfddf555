"""Figures as text, and text as lines. A line that is too long is never cut."""

import textwrap
from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.text import Text

from evobt.cli.console import printable
from features.genes.domain import Domain, Param
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND, format_duration

WIDTH = 80

_GAP = "  "


def format_param(gene: Domain, value: Param) -> str:
    """In full, so that it can be copied into `--set`. A duration is also given as time."""
    if gene.bar_length is None:
        return str(value)
    return f"{format_count(int(value), 'bar')} ({format_span(int(value) * gene.bar_length)})"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_placement(engine: str, device: str, workers: int) -> str:
    return f"{engine} on {device}, {format_count(workers, 'worker')}"


def format_span(length: int) -> str:
    """Nanoseconds as `1d 2h 15min`."""
    parts = []
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND)):
        count, length = divmod(length, size)
        parts += [f"{count}{unit}"] if count else []
    return " ".join([*parts, format_duration(length)] if length else parts)


def format_seconds(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 10 else format_span(round(seconds) * SECOND)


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
    return [
        Text.assemble((label.ljust(width), "bold"), printable(value))
        for label, value in values.items()
    ]


def table(
    rows: Sequence[Sequence[str]], *, groups: Sequence[str] = (), left: bool = False
) -> list[Text]:
    """Rows under a first one of headings. `groups` share out all columns but the first."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        padded = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            space = " " * (width - cell_len(cell))
            padded.append(cell + space if left or column == 0 else space + cell)
        return _GAP.join(padded).rstrip()

    lines = [Text(line(cells[0]), "bold"), *(Text(line(row)) for row in cells[1:])]
    if not groups:
        return lines
    size = (len(widths) - 1) // len(groups)
    spans = [
        sum(widths[n : n + size]) + len(_GAP) * (size - 1) for n in range(1, len(widths), size)
    ]
    titles = [f" {name} ".center(span, "-") for name, span in zip(groups, spans, strict=True)]
    return [Text(_GAP.join([" " * widths[0], *titles]), "bold"), *lines]


def page(*blocks: Sequence[Text]) -> list[Text]:
    """The blocks that have lines, with an empty line between each two."""
    return [line for block in blocks if block for line in (Text(), *block)][1:]
