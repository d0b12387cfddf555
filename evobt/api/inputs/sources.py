"""What a user names: a strategy, its bars, and how those are to be read."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pandas as pd

from backtest.window import Moment, moment_span
from evobt.api.hints import spell
from evobt.api.instruments import note_resampled_funding
from ohlcv.candles import Candles
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX
from ohlcv.instrument_tables import Instruments
from ohlcv.loader import DataSpec
from ohlcv.options import FILE_OPTIONS, STORE_OPTIONS, DataOptions
from ohlcv.support.errors import InputError
from ohlcv.symbols import name_symbols
from strategy.loader import StrategySpec

if TYPE_CHECKING:
    from evobt.config.settings import Settings

Data: TypeAlias = DataSpec | Candles
Symbols: TypeAlias = Data | Sequence[Data] | Mapping[str, Data] | None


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
            return [self.options.ticker]
        if isinstance(self.data, Mapping):
            return list(self.data)
        files = list(map(source_name, self.listed))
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


def asked_range(sources: Sources) -> StoreRange:
    start = moment_span(sources.start, "from")[0] if sources.start else None
    return StoreRange(start, moment_span(sources.end, "to")[1] if sources.end else None)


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


def source_name(data: Data | None) -> str:
    """What its bars will be called."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, Candles):
        return data.source
    return DEFAULT_DEMO if data is None else "DataFrame"


def _without(options: DataOptions, names: Sequence[str]) -> DataOptions:
    return DataOptions(**{n: value for n, value in options.given().items() if n not in names})
