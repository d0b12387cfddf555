"""Many symbols in a summary: what they are, and a row for each."""

from collections.abc import Mapping

from rich.text import Text

from backtest.result import Result
from backtest.tables import (
    CONTRIBUTION_COLUMNS,
    SYMBOL_COLUMNS,
    Table,
    contribution_table,
    describe_account,
    symbol_table,
)
from evobt.views.format import format_count
from evobt.views.terminal import paragraph, table
from ohlcv.candles import Candles
from ohlcv.panel import describe_symbols, traded_symbols
from ohlcv.timeframes import format_span

FEW_SYMBOLS = 3  # that are traded apart, and still have a table each
MOST_ROWS = 24  # of symbols
_OF_TRAINING = 2  # columns, which is what a terminal has room for beside the held-out ones


def describe_data(symbols: Mapping[str, Candles], universe: object = None) -> str:
    """Each source with its bars. Many symbols, or those of a portfolio, are counted."""
    traded, first = traded_symbols(symbols), next(iter(symbols.values()))
    if len(symbols) > FEW_SYMBOLS:
        source = universe if isinstance(universe, str) else describe_symbols(symbols)
        count, whose = sum(map(len, symbols.values())), " in all"
    elif len(traded) > len(symbols):
        source, count, whose = first.source, len(first), ""
    else:
        return ", ".join(f"{c.source} ({_bars(len(c), c)}{_kind(c)})" for c in symbols.values())
    counts = f"{format_count(len(traded), 'symbol')}, {_bars(count, first)}{whose}"
    return f"{source} ({counts}{_kind(*symbols.values())})"


def account_blocks(windows: Mapping[str, Result]) -> list[list[Text]]:
    """A portfolio's slots, and each symbol's contribution. The windows go by their titles."""
    figures = {title: result.figures() for title, result in windows.items()}
    labels = list(figures) if len(figures) > 1 else ["Account"]
    width = max(10, *(len(label) + 1 for label in labels))
    lines = [
        line
        for label, own in zip(labels, figures.values(), strict=True)
        for line in paragraph(describe_account(own), bullet=label.ljust(width))
    ]
    count = len(next(iter(figures.values()))["portfolio"]["symbols"])
    rows = contribution_table(figures, MOST_ROWS)
    return [lines, _rows(rows, list(windows), CONTRIBUTION_COLUMNS, count)]


def apart_blocks(windows: Mapping[str, Result]) -> list[list[Text]]:
    """Nothing for symbols that are few enough to have their own tables."""
    if (count := len(next(iter(windows.values())).symbols)) <= FEW_SYMBOLS:
        return []
    figures = {
        title: {name: own.figures() for name, own in result.symbols.items()}
        for title, result in windows.items()
    }
    return [_rows(symbol_table(figures, MOST_ROWS), list(windows), SYMBOL_COLUMNS, count)]


def _rows(rows: Table, windows: list[str], columns: Mapping[str, str], count: int) -> list[Text]:
    if len(windows) == 1:
        lines = table(rows)
    else:
        headings = ["Symbol", *list(columns.values()) * len(windows)]
        cut = [row[: 1 + _OF_TRAINING] + row[-len(columns) :] for row in (headings, *rows[1:])]
        lines = table(cut, groups=windows, sizes=[_OF_TRAINING, len(columns)])
    if count > MOST_ROWS + 1:
        shown = f"These are the best and the worst of {count:,} symbols. --json has them all."
        lines += paragraph(shown, "dim")
    return lines


def _bars(count: int, candles: Candles) -> str:
    return f"{format_count(count, 'bar')} of {format_span(candles.bar_length)}"


def _kind(*symbols: Candles) -> str:
    return ", simulated" if any(each.simulated for each in symbols) else ""
