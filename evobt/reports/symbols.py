"""The table with a row for each symbol, in one account or apart, as reports and the app show it."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from backtest.tables import (
    ACCOUNT_LEGEND,
    CONTRIBUTION_COLUMNS,
    SYMBOL_COLUMNS,
    WINDOWS,
    Figures,
    Table,
    contribution_table,
    describe_account,
    symbol_table,
)

SURVIVORS = (
    "A list of today's symbols leaves out those that died, which flatters the figures. Take the "
    "symbols that there were at the start, with the delisted."
)


class Listing(TypedDict):
    rows: Table
    groups: list[tuple[str, int]]  # of two windows, each one's title and its number of columns
    lines: list[str]  # for beside the headline
    note: str


def account_listing(windows: Sequence[Figures]) -> Listing:
    """Of a portfolio's backtest, or of its training and held-out window."""
    titled = dict(zip(WINDOWS.values(), windows, strict=False))
    lines = [
        f"{title}: {describe_account(figures)}" if windows[1:] else describe_account(figures)
        for title, figures in reversed(titled.items())
    ]
    rows = contribution_table(titled)
    return _listing(
        rows, CONTRIBUTION_COLUMNS, list(titled), lines, f"{ACCOUNT_LEGEND} {SURVIVORS}"
    )


def apart_listing(symbols: Mapping[str, Sequence[Figures]]) -> Listing:
    """From each symbol's one window or two."""
    windows = zip(WINDOWS.values(), zip(*symbols.values(), strict=True), strict=False)
    titled = {title: dict(zip(symbols, each, strict=True)) for title, each in windows}
    return _listing(symbol_table(titled), SYMBOL_COLUMNS, list(titled), [], SURVIVORS)


def _listing(
    rows: Table, columns: Mapping[str, str], windows: list[str], lines: list[str], note: str
) -> Listing:
    headings = [rows[0][0], *(text for _ in windows for text in columns.values())]
    groups = [(title, len(columns)) for title in windows if windows[1:]]
    return {"rows": [headings, *rows[1:]], "groups": groups, "lines": lines, "note": note}
