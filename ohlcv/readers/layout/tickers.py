"""One ticker of a table that holds several: in rows under a ticker column, or side by side."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import PRICES, Flags
from ohlcv.readers.cells import Cells, as_text
from ohlcv.readers.layout.column_names import QUOTES, meaning, role_of, words
from ohlcv.readers.reading import ReadOptions
from ohlcv.readers.table import Row, Table, clipped, listed
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify

_GAP = re.compile(r"""[\s_.,:/|()\[\]'"-]+|(?<=[a-z])(?=[A-Z])""")  # between a label's words


class NoSuchTickerError(InputError):
    """A file lacks the ticker that was asked for. Another file of its folder may have it."""


def column_tickers(table: Table) -> tuple[Row, Row]:
    """Each column's ticker, empty if all share the column, and its label without the ticker."""
    owners, rests = _in_labels(labels := table.labels or [])
    # Below labels that name several tickers, a second header has only their units.
    if table.tickers and len(set(filter(None, owners))) < 2:
        return table.tickers, labels
    return owners, rests


def find_ticker_column(texts: Sequence[Cells], doubtful: int, times: Sequence[Cells]) -> int | None:
    """Which of the candidates names each row's ticker. `choose_rows` says what is doubtful."""
    if len(texts) > doubtful:
        return 0
    for place, text in enumerate(texts):
        if len(set(pc.unique(text).to_pylist()) - {""}) > 1 and _side_by_side(text, times):
            return place
    return None


def choose_columns(table: Table, options: ReadOptions) -> tuple[Table, str | None]:
    """The table with the other tickers' columns left unnamed, if it has tickers side by side."""
    if not table.labels:
        return table, None
    owners, labels = column_tickers(table)
    tickers = sorted(set(filter(None, owners)))
    # A run of format 1 found its prices without any choice of a ticker.
    settled = options.legacy or len(tickers) == 1 or set(options.columns or ()) & {*PRICES}
    if not tickers or (settled and not options.chosen_symbol):
        return table, None
    chosen = _choose(table.name, tickers, options)
    pairs = zip(labels, owners, strict=True)
    labels = [label if owner in ("", chosen) else "" for label, owner in pairs]
    return replace(table, labels=labels), chosen


def choose_rows(
    table: Table,
    columns: Sequence[Cells],
    doubtful: int,
    times: Sequence[Cells],
    options: ReadOptions,
) -> tuple[Flags | None, str | None]:
    """Which rows to keep, unless all, and their ticker.

    `columns` may name each row's ticker. The last `doubtful` have headers such as "name", which
    may as well name a contract that changes over time.
    """
    texts = [as_text(column) for column in columns]
    held = [sorted(set(pc.unique(text).to_pylist()) - {""}) for text in texts]
    if options.chosen_symbol:
        named = (place for place, each in enumerate(held) if _find(options.chosen_symbol, each))
        place = next(named, 0 if columns else None)
    else:
        place = find_ticker_column(texts, doubtful, times)
    if place is None or not held[place]:
        return None, None
    if len(held[place]) == 1 and not options.chosen_symbol:
        return None, clipped(held[place][0])
    chosen = _choose(table.name, held[place], options)
    if alike := [each for each in held[place] if each != chosen and words(each) == words(chosen)]:
        notify(f"{table.name} also has rows of {listed(alike)}, which are not read as {chosen!r}.")
    return np.asarray(pc.equal(texts[place], chosen)), clipped(chosen)


def choose_files(name: str, tickers: Mapping[str, str | None], options: ReadOptions) -> list[str]:
    """Those of a folder's files, each with its ticker if it names one, that are of one series."""
    named = sorted(set(filter(None, tickers.values())))
    if len(named) < 2:
        return list(tickers)
    pattern = " Or name the files of one, with a pattern such as 'BTC-*.csv'."
    chosen = _choose(name, named, options, pattern)
    return [file for file, ticker in tickers.items() if ticker and _find(chosen, [ticker])]


def _choose(name: str, tickers: Sequence[str], options: ReadOptions, more: str = "") -> str:
    wanted = options.chosen_symbol or options.second
    if wanted and (found := _find(wanted, tickers)):
        return found
    if options.chosen_symbol:
        raise NoSuchTickerError(
            f"{name} has no ticker {options.chosen_symbol!r}. "
            + clipped(suggest(options.chosen_symbol, tickers), 300)
        )
    how = f"--symbol {clipped(tickers[0])}, or in Python load(symbol=)"
    if second := options.second:
        how = f"--symbol TRADED,{second}={clipped(tickers[0])}, or in Python load(symbol=)"
    else:
        more += " To trade them all, give it as --universe, or in Python universe=."
    raise InputError(
        f"{name} holds several tickers: {listed(tickers)}. Choose one with {how}.{more}"
    )


def _find(wanted: str, tickers: Iterable[str]) -> str | None:
    """As it is written, or else in any case."""
    alike = [ticker for ticker in tickers if words(ticker) == words(wanted)]
    return wanted if wanted in alike else alike[0] if len(alike) == 1 else None


def _in_labels(labels: Row) -> tuple[Row, Row]:
    """Labels such as AAPL.Close or Close_AAPL, of tickers that have all four prices.

    A ticker is found by its place in the label, since it may be a word such as LOW or MA.
    """
    before, after = ([_cuts(label, first) for label in labels] for first in (True, False))
    usual, other = sorted((before, after), key=lambda cuts: -len(_with_prices(cuts)))
    tickers = _with_prices(usual)
    if _are_prices(labels) or tickers <= {quote.upper() for quote in QUOTES}:
        return [""] * len(labels), labels
    owners, rests = [], []
    for label, *cuts in zip(labels, usual, other, strict=True):
        owned = ((name, rest) for name, rest in chain(*cuts) if name.upper() in tickers)
        owner, rest = next(owned, ("", label))
        owners.append(owner.upper())
        rests.append(rest)
    return owners, rests


def _cuts(label: str, ticker_first: bool) -> list[tuple[str, str]]:
    """Each way to part a label into a ticker and the rest, the longest ticker first."""
    text = label[:100].strip("()[]'\" ")  # pandas flattens two levels to ('Close', 'AAPL')
    parts = [(text[: gap.start()], text[gap.end() :]) for gap in _GAP.finditer(text)]
    cuts = parts[::-1] if ticker_first else [(right, left) for left, right in parts]
    return [(ticker, rest) for ticker, rest in cuts if ticker and rest]


def _with_prices(cuts: Iterable[list[tuple[str, str]]]) -> set[str]:
    """The tickers that have all four. Prices that are derived, as in prev_close, have no ticker.

    MA or EMA may be either, and is taken for an average if only the other tickers have a volume.
    """
    rests: dict[str, Row] = {}
    plain = set()
    for ticker, rest in chain(*cuts):
        if meaning(f"{ticker} open"):
            plain.add(ticker.upper())
        elif not re.fullmatch(r"(?i)(?!adj$|prev$)[a-z]{1,4}", ticker):
            continue
        rests.setdefault(ticker.upper(), []).append(rest)
    found = {ticker for ticker, own in rests.items() if _are_prices(own)}
    traded = {ticker for ticker in found if "volume" in map(role_of, rests[ticker])}
    return found & (plain | traded) if traded else found


def _are_prices(labels: Row) -> bool:
    """Whether all four are among these labels, with no qualifier."""
    return {known[0] for known in map(meaning, labels) if known and not known[2]} >= {*PRICES}


def _side_by_side(tickers: Cells, times: Sequence[Cells]) -> bool:
    """Whether a good part of the times is shared by rows of different tickers."""
    keys = {str(place): as_text(each) for place, each in enumerate(times)}
    counts = pa.table({**keys, "ticker": tickers}).group_by(list(keys))
    each = np.asarray(counts.aggregate([("ticker", "count_distinct")])["ticker_count_distinct"])
    # A column that numbers the rows differs at every repeated time, but names nothing twice.
    return bool(each.mean() > 1.1) and 2 * len(pc.unique(tickers)) <= len(tickers)
