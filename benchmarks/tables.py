"""Figures and targets as Markdown."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

VERDICT = ["Measured", "Floor", "Aim", "Result"]


class Target(NamedTuple):
    floor: float
    aim: float | None = None
    at_most: bool = False
    unit: str = "\N{MULTIPLICATION SIGN}"

    def cells(self, value: float) -> list[str]:
        """For the columns in VERDICT."""

        def reaches(limit: float) -> bool:
            return value <= limit if self.at_most else value >= limit

        result = "met" if reaches(self.floor) else "**missed**"
        if self.aim is not None and reaches(self.floor):
            result = "aim met" if reaches(self.aim) else "floor met"
        return [
            f"{value:,.{2 if value < 10 else 1}f}{self.unit}",
            f"{'at most ' if self.at_most else ''}{self.floor:g}{self.unit}",
            "" if self.aim is None else f"{self.aim:g}{self.unit}",
            result,
        ]


def format_rate(rate: float) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f}"


def print_paragraph(text: str) -> None:
    print(textwrap.fill(text, 100, break_on_hyphens=False), end="\n\n", flush=True)


def print_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    text_columns: int = 1,
    note: str = "",
) -> None:
    if not rows:
        return
    print(f"### {title}\n\n| {' | '.join(header)} |")
    ruled = ("---" if i < text_columns or h == "Result" else "--:" for i, h in enumerate(header))
    print(f"|{'|'.join(ruled)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)
    if note:
        print_paragraph(note)
