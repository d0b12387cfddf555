"""What becomes of an Adj Close column: it scales the bars, or it is set aside aloud."""

import numpy as np

from ohlcv.candles import PRICES
from ohlcv.errors import InputError
from ohlcv.problems import Problem, Rows

_SAME = 1e-6  # the two columns are often rounded differently


def settle_adjustment(rows: Rows, name: str, *, adjust: bool) -> tuple[Rows, list[Problem]]:
    """The bars without that column. Volume is never scaled: dividends do not change it."""
    if "adj_close" not in rows.columns:
        if adjust:
            raise InputError(
                f"--adjust needs an Adj Close column, and {name} has none. Leave the flag out, or "
                "name the column with --columns adj_close=HEADER."
            )
        return rows, []
    columns = dict(rows.columns)
    factor = columns.pop("adj_close") / columns["close"]
    problem = _unusable(rows) if adjust else _unused(rows)
    if adjust and not len(problem):
        columns |= {price: columns[price] * factor for price in PRICES}
    return Rows(rows.times, columns, rows.positions, rows.origins), [problem][: len(problem)]


def _unusable(rows: Rows) -> Problem:
    adjusted = rows.columns["adj_close"]
    found = np.flatnonzero(~((adjusted > 0) & (adjusted < np.inf)))

    def describe(row: int) -> str:
        return f"the Adj Close at {rows.time(row)} is missing, or not a price above zero"

    return Problem("adj_close", "error", rows, found, describe, "Correct it, or drop --adjust.")


def _unused(rows: Rows) -> Problem:
    found = np.flatnonzero(np.abs(rows.columns["adj_close"] / rows.columns["close"] - 1) > _SAME)

    def describe(row: int) -> str:
        return (
            f"the Adj Close {rows.value('adj_close', row)} at {rows.time(row)} differs from the "
            f"Close {rows.value('close', row)}"
        )

    outcome = "Close is used. To count splits and dividends, --adjust scales the bars by Adj Close."
    return Problem("adj_close", "warning", rows, found, describe, outcome)
