"""`resolve`: from sources to rules and the bars that they read."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from backtest.window import find_window
from evobt.api.hints import spell
from evobt.api.inputs.reader import Reader, symbol_sources
from evobt.api.inputs.sources import Sources, data_spec
from features.graph.node import const
from ohlcv.candles import Candles
from ohlcv.demo import BASKET
from ohlcv.loader import further_columns
from ohlcv.panel import PORTFOLIO, each_symbol, traded_symbols
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, grouping, name_some, notify, withholding
from ohlcv.timeframes import DAY, HOUR, MINUTE, format_duration, parse_timeframe
from ohlcv.universe import universe_files
from strategy.builtin import DEFAULT
from strategy.loader import Loaded, load_strategy, trace_for
from strategy.rules import Rules


@dataclass(frozen=True, eq=False)
class Inputs:
    strategy: Loaded
    rules: Rules
    # Each with all the columns and other bars that the rules read. A portfolio is one `Panel`.
    symbols: Mapping[str, Candles]
    sources: Sources = field(default_factory=Sources)
    notices: tuple[str, ...] = ()  # given while these were loaded

    @property
    def candles(self) -> Candles:
        """The bars, for an operation on one symbol."""
        first, *rest = self.symbols.values()
        if rest:
            raise InputError(
                f"This takes one symbol, and there are {len(self.symbols)}: "
                f"{name_some(list(self.symbols))}. Name the bars of one with {spell('data')}."
            )
        return first

    def check_window(self) -> None:
        """Refuse dates that select no bars, while it is still known where they were set."""
        with self.sources.explaining("start", "end"):
            for candles in self.symbols.values():
                find_window(candles, 0, self.sources.start, self.sources.end)

    @property
    def data_specs(self) -> dict[str, str | None]:
        """The `data_spec` of each traded symbol. Those of a universe have none of their own."""
        sources, traded = self.sources, traded_symbols(self.symbols)
        if sources.universe is not None:
            return dict.fromkeys(traded)
        if sources.options.ticker:
            return {name: data_spec(candles) for name, candles in traded.items()}
        given = dict(zip(sources.names, sources.listed, strict=True))
        return {name: data_spec(given[name]) for name in traded}

    @property
    def universe_spec(self) -> str | None:
        """The `data_spec` of the universe, if there is one."""
        return None if self.sources.universe is None else data_spec(self.sources.universe)

    @property
    def other_specs(self) -> dict[str, str | None]:
        """The `data_spec` of each second symbol."""
        first = next(iter(traded_symbols(self.symbols).values()))
        given = {**first.others, **(self.sources.others or {})}
        return {name: data_spec(given[name]) for name in sorted(self.rules.others)}


def resolve(
    sources: Sources, *, reader: Reader | None = None, rules: Rules | None = None
) -> Inputs:
    """Load the strategy afresh, trace its rules unless they are given, and read their bars."""
    reader = reader or Reader(sources)
    with collecting() as notices:
        with sources.explaining("strategy"):
            strategy = load_strategy(DEFAULT if sources.strategy is None else sources.strategy)
        # The rules depend on the bar length, and only the rules know the further columns.
        rules = rules or trace_for(strategy, _bar_length(strategy, sources, reader))
        if rules.max_positions and not sources.names_bars:
            raise InputError(
                f"{rules.name} trades a portfolio, and no symbols are named. Name a folder of them "
                f"with {spell('universe')}, or try it on simulated ones with "
                f"{spell('universe', BASKET)}."
            )
        if sources.max_positions:
            rules = rules.in_portfolio(const(sources.max_positions))
        if rules.compares_symbols and not rules.max_positions:
            raise InputError(
                f"{rules.name} uses cross_rank or cross_mean, which compare the symbols of one "
                f"account. Have it return a Portfolio, or give {spell('max_positions')}."
            )
        symbols = reader.symbols(rules)
        if any(each.instrument for each in traded_symbols(symbols).values()):
            rules = replace(rules, has_instruments=True)
        with grouping(symbol_sources(symbols)) as about:
            for name, candles in symbols.items():
                with about(name):
                    _note_unused_timeframe(sources, candles)
        if rules.max_positions:
            _note_lone_symbol(sources, rules, symbols[PORTFOLIO])
    return Inputs(strategy, rules, symbols, sources, tuple(notices))


def files_read(
    strategy: Loaded | None, symbols: Mapping[str, Candles], universe: str | None = None
) -> list[Path]:
    """The files that no output may replace. A built-in name matches none."""
    from evobt.config.settings import ENV_FILE

    names: list[str | Path] = [((strategy and strategy.spec) or "").rpartition(":")[0], ENV_FILE]
    traded = traded_symbols(symbols).values()
    for name in {each.source for own in traded for each in (own, *own.others.values())}:
        source = Path(name).expanduser()
        matches = glob.iglob(str(source), recursive=True)  # noqa: PTH207
        names += [source, *(source.iterdir() if source.is_dir() else matches)]
    if universe is not None:  # a ticker's source need not be a file's name
        with suppress(InputError):
            names += universe_files(universe)
    return [Path(name).expanduser() for name in names if name]


def _bar_length(strategy: Loaded, sources: Sources, reader: Reader) -> int:
    if sources.universe is None:
        # Notices come again later: in groups, and only if the default bars are used after all.
        with withholding() if len(sources.listed) > 1 or not sources.names_bars else nullcontext():
            return reader.bars().bar_length
    # A universe is read once, and too large a one not at all. So its limit and its further columns
    # are taken from the rules for a likely bar length, on which they hardly ever depend.
    extra, portfolio = further_columns(()), True
    for length in (DAY, HOUR, MINUTE):
        with suppress(InputError), withholding():
            likely = trace_for(strategy, length)
            extra = further_columns(sorted(likely.columns))
            portfolio = bool(likely.max_positions or sources.max_positions)
            break
    return next(iter(reader.universe(extra, portfolio=portfolio).values())).bar_length


def _note_lone_symbol(sources: Sources, rules: Rules, panel: Candles) -> None:
    if len(each_symbol(panel)) == 1 and (rules.compares_symbols or not sources.names_bars):
        notify(
            f"The portfolio has only one symbol, {panel.source}, so there is none to compare it "
            f"with. Name many with {spell('universe')}, as in {spell('universe', BASKET)}."
        )


def _note_unused_timeframe(sources: Sources, candles: Candles) -> None:
    ambient = sources.settings and sources.settings.ambient("timeframe")
    if not ambient or sources.options.ticker:
        return
    with suppress(InputError):  # another program's TIMEFRAME is no reason to refuse a file
        if parse_timeframe(ambient.value) == candles.bar_length:
            return
    notify(
        f"{ambient.origin} selects only downloaded bars, so {candles.source} keeps its bars of "
        f"{format_duration(candles.bar_length)}. To resample them, use {spell('timeframe')}."
    )
