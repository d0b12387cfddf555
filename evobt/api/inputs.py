"""`resolve`: from the strategy and the data that a user names, to rules and the bars they read."""

from __future__ import annotations

import glob
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
from cachetools import LRUCache

from backtest.costs import Costs
from backtest.window import Moment, find_window, moment_span
from evobt.api.hints import program, spell
from evobt.api.instruments import attach_instruments, note_resampled_funding, note_unused_spread
from features.graph.node import const
from ohlcv.candles import Candles
from ohlcv.demo import BASKET, DEFAULT_DEMO, DEMO_PREFIX
from ohlcv.frame_attrs import KEY
from ohlcv.informative import attach_others, open_others
from ohlcv.instrument_tables import Instruments
from ohlcv.loader import DataSpec, further_columns, open_candles, open_stored
from ohlcv.options import FILE_OPTIONS, STORE_OPTIONS, DataOptions
from ohlcv.panel import PORTFOLIO, Panel, check_size, each_symbol, join
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, grouping, name_some, notify, withholding
from ohlcv.symbols import check_symbols, name_symbols
from ohlcv.timeframes import DAY, HOUR, MINUTE, format_duration, parse_timeframe
from ohlcv.universe import open_universe, universe_files
from optimizer.options import SearchOptions, number
from strategy.builtin import DEFAULT
from strategy.loader import Loaded, StrategySpec, load_strategy, trace_for
from strategy.rules import Rules

if TYPE_CHECKING:
    from evobt.config.settings import Settings

Data: TypeAlias = DataSpec | Candles
Symbols: TypeAlias = Data | Sequence[Data] | Mapping[str, Data] | None
T = TypeVar("T")

_MAX_CACHED_CELLS = 4_000_000  # of one DataFrame; beyond that its copies cost too much memory


class StoreRange(NamedTuple):
    """Which of a ticker's stored bars to read, as instants. None sets no limit."""

    start: int | None
    end: int | None
    first: int | None = None  # history before it is dropped


@dataclass(frozen=True, kw_only=True, eq=False)
class Sources:
    """What a user names. What is left out is the default, or else what a stored run used."""

    strategy: StrategySpec | None = None
    data: Symbols = None
    universe: DataSpec | None = None  # many symbols under one name, in place of `data`
    others: Mapping[str, Data] | None = None
    options: DataOptions = field(default_factory=DataOptions)  # a ticker here replaces `data`
    # By name, the options of traded symbols and of second symbols that are not read by `options`.
    symbol_options: Mapping[str, DataOptions] = field(default_factory=dict)
    other_options: Mapping[str, DataOptions] = field(default_factory=dict)
    start: Moment | None = None
    end: Moment | None = None
    max_positions: int | None = None  # which makes a portfolio of any strategy
    instruments: Instruments = field(default_factory=Instruments)
    settings: Settings | None = None  # that these came from, so that an error can say where
    # These three make the bars those that a stored run had.
    only: tuple[str, ...] | None = None  # of a universe's symbols
    store_range: StoreRange | None = None
    bar_length: int | None = None
    reopened: bool = False  # whether these are a stored run's, which has given its advice

    def __post_init__(self) -> None:
        if not isinstance(self.others, Mapping | None):
            raise InputError(
                f"others must map names to bars, but it is {type(self.others).__name__}. Give a "
                "dict such as {'btc': 'BTC.csv'}."
            )
        if self.universe is not None and (self.data is not None or self.options.ticker):
            other = spell("ticker" if self.data is None else "data")
            raise InputError(
                f"{spell('universe')} and {other} both name the bars. Give only one of them."
            )
        slots = self.max_positions
        if slots is not None and (
            isinstance(slots, bool) or not isinstance(slots, Integral) or slots < 1
        ):
            raise InputError(
                f"{spell('max_positions')} must be a whole number from 1 up, but it is {slots!r}."
            )

    @classmethod
    def from_settings(
        cls,
        settings: Settings,
        options: DataOptions,
        files: Sequence[str] = (),
        others: Mapping[str, str] | None = None,
        *,
        universe: str | None = None,
        max_positions: int | None = None,
        instruments: Instruments | None = None,
    ) -> Sources:
        """`files` are for several symbols, which a setting cannot name."""
        # In the environment these two describe downloads, and so apply only beside a ticker.
        timeframe, exchange = (
            None if settings.ambient(name) and not settings.ticker else getattr(settings, name)
            for name in ("timeframe", "exchange")
        )
        with settings.explaining("timeframe"):
            options = replace(
                options,
                timeframe=timeframe,
                ticker=settings.ticker,
                exchange=exchange,
                data_dir=settings.data_dir,
            )
        return cls(
            strategy=settings.strategy,
            data=files or settings.data,
            universe=universe,
            others=others,
            options=options,
            start=settings.start,
            end=settings.end,
            max_positions=max_positions,
            instruments=instruments or Instruments(),
            settings=settings,
        )

    @property
    def listed(self) -> list[Data | None]:
        """Each symbol's data, unless they are a universe's."""
        data = self.data
        if isinstance(data, str | bytes) or not isinstance(data, Mapping | Sequence):
            return [data]
        listed = list(data.values() if isinstance(data, Mapping) else data)
        named = not isinstance(data, Mapping) or all(isinstance(key, str) and key for key in data)
        valid = all(isinstance(each, str | os.PathLike | pd.DataFrame | Candles) for each in listed)
        if not (listed and named and valid):
            raise InputError(
                "The data must be a file's path, a DataFrame or a name such as demo:edge, not a "
                f"{type(data).__name__} like this one. For several symbols, give a list of those, "
                "or a dict from names to them."
            )
        return [*listed]

    @property
    def names(self) -> list[str]:
        """Of the symbols that are `listed`, in that order."""
        if self.options.ticker:
            return name_symbols([self.options.ticker])
        if isinstance(self.data, Mapping):
            return list(self.data)
        files = list(map(_source, self.listed))
        names = name_symbols(files)
        if files[1:] and any(file.endswith(".parquet") for file in files):
            from ohlcv.download.cache import ticker_of

            # The files of all downloads have one name.
            short = [ticker_of(Path(file)) or name_symbols([file])[0] for file in files]
            names = short if len(set(short)) == len(short) else names
        return names

    @property
    def names_bars(self) -> bool:
        return any(each is not None for each in (self.data, self.universe, self.options.ticker))

    @property
    def file_options(self) -> DataOptions:
        return _without(self.options, STORE_OPTIONS)

    def options_for(self, data: Data | None) -> DataOptions:
        """How traded bars are read. A DataFrame stands in for a run's file, and has been parsed."""
        parsed = FILE_OPTIONS if isinstance(data, pd.DataFrame) else ()
        columns = self.instruments.columns
        if isinstance(data, pd.DataFrame):
            note_resampled_funding(data, columns)
        return replace(_without(self.file_options, parsed), instrument_columns=columns)

    def explaining(self, *names: str) -> AbstractContextManager[None]:
        """Add to an error where these options were set."""
        return self.settings.explaining(*names) if self.settings else nullcontext()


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


def traded_symbols(symbols: Mapping[str, Candles]) -> Mapping[str, Candles]:
    """The bars that have prices, by name: a portfolio's members, or else these."""
    first = next(iter(symbols.values()), None)
    return first.members if isinstance(first, Panel) else symbols


def symbol_sources(symbols: Mapping[str, Candles]) -> dict[str, str]:
    return {name: candles.source for name, candles in symbols.items()}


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
        with grouping(dict(zip(names, map(_source, sources.listed), strict=False))) as about:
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
        return {PORTFOLIO: join(symbols, _source(sources.universe) if named else None)}


_readers: LRUCache[Hashable, Reader] = LRUCache(3)
_readers_lock = threading.Lock()


def cached_reader(sources: Sources, *, files: bool = False) -> Reader:
    """The reader of an earlier call on the same data, so that calls in a loop read it once.

    A file is known only by its size and times, so it is read again unless `files` is true.
    """
    universe, others = sources.universe, sources.others or {}
    listed = sources.listed if universe is None else [universe]
    versions = tuple(_version(data, files) for data in (*listed, *others.values()))
    if None in versions or sources.options.ticker:
        return Reader(sources)
    names = tuple(sources.data) if isinstance(sources.data, Mapping) else ()
    how = repr(
        (sources.options, sources.symbol_options, sources.other_options, sources.instruments)
    )
    key = versions, names, tuple(others), how, universe is None, sources.only
    with _readers_lock:
        if (reader := _readers.get(key)) is None:
            own = replace(sources, others={name: _copy(each) for name, each in others.items()})
            if universe is None:
                data = [_copy(DEFAULT_DEMO if each is None else each) for each in listed]
                own = replace(own, data=dict(zip(names, data, strict=False)) or data)
            else:
                own = replace(own, universe=_copy(universe))
            reader = _readers[key] = Reader(own)
    return reader


def data_spec(data: Data | None) -> str | None:
    """What loads the same data again from any folder, if anything does."""
    if data is None:
        return DEFAULT_DEMO
    if isinstance(data, pd.DataFrame) or (isinstance(data, Candles) and "ticker" in data.options):
        return None
    name = data.source if isinstance(data, Candles) else os.fspath(data)
    if name.startswith(DEMO_PREFIX):
        return name
    path = Path(name).expanduser()
    if path.exists():
        return str(path.resolve())
    pattern = str(glob.escape(str(Path.cwd())) / path)
    return pattern if glob.glob(pattern, recursive=True) else None  # noqa: PTH207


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


def make_costs(**given: float | None) -> Costs:
    """From a public function's keywords, which may be numpy's numbers. Costs judges a None."""
    numbers: dict[str, Any] = {n: v if v is None else number(n, v) for n, v in given.items()}
    return Costs(**numbers)


def note_idle_combine(rules: Rules, combine: str) -> None:
    if rules.max_positions and combine != SearchOptions.combine:
        notify(
            f"{spell('combine', combine)} has no effect, since it is for symbols that are traded "
            "apart. A portfolio has one set of figures, the account's."
        )


def check_params(params: Mapping[str, object] | None) -> Mapping[str, object]:
    if not isinstance(params, Mapping | pd.Series | None):
        raise InputError(
            f"params must map parameters' names to values, but it is {type(params).__name__}. "
            "Give a dict such as {'window': 50}, or a run's .params."
        )
    return {} if params is None else params


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, such as print, but it is {progress!r}.")


def asked_range(sources: Sources) -> StoreRange:
    start = moment_span(sources.start, "from")[0] if sources.start else None
    return StoreRange(start, moment_span(sources.end, "to")[1] if sources.end else None)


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


def _most_symbols(portfolio: bool) -> int:
    return limits.PORTFOLIO_SYMBOLS if portfolio else limits.SYMBOLS


def _source(data: Data | None) -> str:
    """What its bars will be called."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, Candles):
        return data.source
    return DEFAULT_DEMO if data is None else "DataFrame"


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


def _note_lone_symbol(sources: Sources, rules: Rules, panel: Candles) -> None:
    if len(each_symbol(panel)) == 1 and (rules.compares_symbols or not sources.names_bars):
        notify(
            f"The portfolio has only one symbol, {panel.source}, so there is none to compare it "
            f"with. Name many with {spell('universe')}, as in {spell('universe', BASKET)}."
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
        program=program(),
    )
    if first is not None:
        bars = bars[bars.index >= pd.Timestamp(first, tz="UTC")]
    return open_stored(bars, replace(options, data_dir=str(folder.absolute())), extra)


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


def _without(options: DataOptions, names: Sequence[str]) -> DataOptions:
    return DataOptions(**{n: value for n, value in options.given().items() if n not in names})


@dataclass(frozen=True)
class _Contents:
    """A DataFrame, which can be changed in place and so is never known by its identity."""

    heading: tuple[object, ...]
    values: tuple[bytes, ...] = field(hash=False)  # comparing is much quicker than hashing


def _version(data: Data | None, files: bool) -> Hashable | None:
    """What changes whenever the bars do. None if nothing tells."""
    if isinstance(data, pd.DataFrame):
        index = data.index
        if not isinstance(index, pd.DatetimeIndex) or data.size > _MAX_CACHED_CELLS:
            return None
        if (values := data.to_numpy()).dtype != np.float64:  # Python's objects may change
            return None
        labels = repr((index.name, data.columns.tolist(), data.attrs.get(KEY)))
        arrays = index.to_numpy(f"M8[{index.unit}]"), values.T  # a frame is stored by column
        return _Contents((labels, index.dtype), tuple(each.tobytes() for each in arrays))
    if data is None or (isinstance(data, str) and data.startswith(DEMO_PREFIX)):
        return data or DEFAULT_DEMO
    if files and isinstance(data, str) and (path := Path(data).expanduser()).is_file():
        found = path.stat()
        return data, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


def _copy(data: T) -> T:
    if not isinstance(data, pd.DataFrame):
        return data
    frame = data.copy()
    frame.index = data.index.copy(deep=True)  # which may be a view of the caller's array
    return cast(T, frame)
