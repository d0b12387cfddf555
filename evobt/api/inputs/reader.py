"""`Reader`: from sources to the bars that some rules read, each file once."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from evobt.api.hints import program, spell
from evobt.api.inputs.sources import Data, Sources, asked_range, source_name
from evobt.api.instruments import attach_instruments, note_unused_spread
from ohlcv.candles import Candles
from ohlcv.informative import attach_others, open_others
from ohlcv.loader import further_columns, open_candles, open_stored
from ohlcv.panel import PORTFOLIO, check_size, join
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.support.notices import grouping, notify, withholding
from ohlcv.symbols import check_symbols
from ohlcv.universe import open_universe, universe_files
from strategy.rules import Rules

T = TypeVar("T")


class Reader:
    """Reads the bars of some sources, each once. A later call gets their notices again."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._results: dict[Hashable, tuple[Any, list[str]]] = {}

    def bars(self, symbol: int = 0, extra: tuple[str, ...] = ()) -> Candles:
        """One symbol's bars, with these further columns."""
        return self._once((symbol, extra), lambda: self._read(symbol, extra))

    def universe(self, extra: tuple[str, ...] = (), *, portfolio: bool) -> dict[str, Candles]:
        """The bars of the universe's symbols, of which a portfolio may have more."""
        return self._once(("universe", extra, portfolio), lambda: self._open(extra, portfolio))

    def symbols(self, rules: Rules) -> dict[str, Candles]:
        """All that the rules read, by symbol."""
        needs = rules.columns, frozenset(rules.others.items()), rules.max_positions is None
        return dict(self._once(needs, lambda: self._read_all(rules)))

    def _once(self, key: Hashable, read: Callable[[], T]) -> T:
        notices: list[str] = []
        try:
            if key not in self._results:
                with withholding() as notices:
                    self._results[key] = read(), notices
            result: T
            result, notices = self._results[key]
            return result
        finally:  # what was said before a failure may explain it
            for notice in notices:
                notify(notice)

    def _read(self, symbol: int, extra: tuple[str, ...]) -> Candles:
        sources = self._sources
        if sources.options.ticker:
            with sources.explaining("ticker", "timeframe"):
                return _read_ticker(sources, extra)
        _refuse_exchange(sources)
        data = sources.listed[symbol]
        if sources.symbol_options and (own := sources.symbol_options.get(sources.names[symbol])):
            sources = replace(sources, options=own)
        options = sources.options_for(data)
        with sources.explaining("data"), _offering_universe(data):
            candles = open_candles(data, options, extra)
        return candles.at_length(sources.bar_length or candles.bar_length)

    def _open(self, extra: tuple[str, ...], portfolio: bool) -> dict[str, Candles]:
        sources = self._sources
        universe = sources.universe
        assert universe is not None
        _refuse_exchange(sources)
        symbols = open_universe(
            universe,
            sources.options_for(universe),
            extra,
            only=sources.only,
            most_symbols=_most_symbols(portfolio),
            most_bars=limits.PORTFOLIO_BARS,
            portfolio=portfolio,
        )
        return {n: c.at_length(sources.bar_length or c.bar_length) for n, c in symbols.items()}

    def _read_listed(self, extra: tuple[str, ...], portfolio: bool) -> dict[str, Candles]:
        sources, symbols = self._sources, {}
        if (count := len(sources.listed)) > (most := _most_symbols(portfolio)):
            raise InputError(
                f"The data has {count:,} symbols, and the limit is {most:,}. Leave some out."
            )
        names = sources.names
        with grouping(dict(zip(names, map(source_name, sources.listed), strict=False))) as about:
            for symbol, name in enumerate(names):
                with about(name):
                    bars = self.bars(symbol, extra)
                if portfolio:  # whose clock has at least this symbol's bars
                    check_size(count, len(bars))
                unnamed = count > 1 and bars.source == "DataFrame"
                symbols[name] = replace(bars, source=name) if unnamed else bars
        return symbols

    def _read_all(self, rules: Rules) -> dict[str, Candles]:
        sources, portfolio = self._sources, rules.max_positions is not None
        extra = further_columns(sorted(rules.columns))
        if sources.universe is None:
            symbols = self._read_listed(extra, portfolio)
        else:
            symbols = dict(self.universe(extra, portfolio=portfolio))
        check_symbols(symbols)
        symbols = attach_instruments(symbols, sources.instruments, rules.columns)
        given = {**next(iter(symbols.values())).others, **(sources.others or {})}
        others = open_others(rules.others, given, sources.file_options, sources.other_options)
        with grouping(symbol_sources(symbols)) as about:
            for name, bars in symbols.items():
                if not sources.reopened:
                    with about(name):
                        note_unused_spread(bars)
                # Bars that were resolved before have their second symbols, each cut at its own end.
                if sources.others or not bars.others:
                    with about(name):
                        symbols[name] = attach_others(bars, others)
        if not portfolio:
            return symbols
        named = isinstance(sources.universe, str | os.PathLike)
        return {PORTFOLIO: join(symbols, source_name(sources.universe) if named else None)}


def symbol_sources(symbols: Mapping[str, Candles]) -> dict[str, str]:
    return {name: candles.source for name, candles in symbols.items()}


def _most_symbols(portfolio: bool) -> int:
    return limits.PORTFOLIO_SYMBOLS if portfolio else limits.SYMBOLS


@contextmanager
def _offering_universe(data: Data | None) -> Iterator[None]:
    """Files that are joined as one symbol, and then disagree, are usually one symbol each."""
    try:
        yield
    except InputError as error:
        named = isinstance(data, str | os.PathLike) and os.fspath(data)
        if not (named and "conflicting duplicate" in str(error) and len(universe_files(named)) > 1):
            raise
        raise InputError(
            f"{error}\nThe files of {named} were read as one symbol. If each is a symbol of its "
            f"own, give them as {spell('universe')} in place of {spell('data')}."
        ) from None


def _refuse_exchange(sources: Sources) -> None:
    if sources.options.exchange:
        raise InputError(
            f"{spell('exchange')} says where a ticker's bars came from. Add {spell('ticker')}."
        )


def _read_ticker(sources: Sources, extra: tuple[str, ...]) -> Candles:
    from ohlcv.download.lookup import stored_bars

    options, folder = sources.options, Path(sources.options.data_dir or "").expanduser()
    start, end, first = sources.store_range or asked_range(sources)
    bars = stored_bars(
        folder,
        str(options.ticker),
        options.timeframe,
        exchange=options.exchange,
        start=start,
        end=end,
        session=options.session(),
        program=program(),
    )
    if first is not None:
        bars = bars[bars.index >= pd.Timestamp(first, tz="UTC")]
    return open_stored(bars, replace(options, data_dir=str(folder.absolute())), extra)
