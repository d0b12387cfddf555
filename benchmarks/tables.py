"""Figures as Markdown."""

import textwrap
from collections.abc import Sequence


def format_ratio(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 1}f}\N{MULTIPLICATION SIGN}"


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
    ruled = ("---" if column < text_columns else "--:" for column in range(len(header)))
    print(f"|{'|'.join(ruled)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)
    if note:
        print_paragraph(note)
