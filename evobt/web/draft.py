"""The choices made so far. Each outranks its setting, and one that is empty leaves it in force."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from evobt.api.inputs import Inputs, Sources, cached_reader, resolve
from evobt.config.envfile import Entry
from evobt.config.settings import Settings, read_settings
from evobt.web.paths import (
    check_objective,
    check_ticker,
    locate,
    locate_instruments,
    locate_universe,
    own_code,
)
from evobt.web.responses import as_label
from ohlcv.demo import DEFAULT_DEMO
from ohlcv.instrument_tables import read_instruments
from ohlcv.options import DataOptions, parse_columns
from ohlcv.support.errors import InputError
from strategy.builtin import DEFAULT
from strategy.sources import FILE_SPEC

_SYMBOLS = {"series", "universe", "max_positions", "instruments", "others"}
_SETTINGS = {"ticker", "exchange", "timeframe", "start", "end"}


class DataChoice(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    series: tuple[str, ...] = ()  # a name for each symbol, as `paths.locate` takes it
    universe: str = ""  # in their place, as `paths.locate_universe` takes it
    max_positions: str = ""  # which puts the symbols in one account
    instruments: str = ""  # as `paths.locate_instruments` takes it
    others: dict[str, str] = {}
    ticker: str = ""
    exchange: str = ""
    timeframe: str = ""
    start: str = ""
    end: str = ""
    tz: str = ""
    columns: str = ""
    dates: str = ""
    decimal: str = ""
    stamps: str = ""
    symbol: str = ""
    session_close: str = ""
    adjust: bool = False
    repair: bool = False

    def options(self) -> DataOptions:
        """How the files are read."""
        given = self.model_dump(exclude={*_SYMBOLS, *_SETTINGS}, exclude_defaults=True)
        if self.columns:
            given["columns"] = parse_columns(self.columns)
        return DataOptions(**given)

    def slots(self) -> int | None:
        """`max_positions`, if it is given."""
        if not (text := self.max_positions.strip()):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
            raise InputError(
                f"{as_label('max_positions')} must be a whole number from 1 up, but it is {text!r}."
            )
        return int(text)


class Draft:
    """Change a choice by assigning it anew. Names from the page are checked at each use."""

    def __init__(self, folder: Path) -> None:
        self.data = DataChoice()
        self.strategy: str | None = None  # a built-in name, FILE.py or FILE.py:Class
        self.genes: Mapping[str, str] = {}  # ranges and pins for a search, as text
        self.values: Mapping[str, str] = {}  # for a backtest, likewise
        self._folder = folder

    def choose_strategy(self, name: str | None) -> None:
        """Another strategy has other genes, so it drops the ranges and values."""
        if name:
            self._strategy_spec(name)
        if (name or None) != self.strategy:
            self.strategy, self.genes, self.values = name or None, {}, {}

    def settings(self, **fields: object) -> Settings:
        """Read afresh. `fields` are those of a further form, by the settings' names."""
        data = self.data
        check_objective(self._folder, str(fields.get("objective") or ""))
        # Any choice of bars outranks those of the settings.
        first = next(iter(data.series), data.universe)
        given = data.model_dump(include=_SETTINGS) | {"data": first}
        given |= {"strategy": self.strategy and self._strategy_spec(self.strategy), **fields}
        return read_settings(form_entries(given), chooses_bars=True)

    def sources(self, settings: Settings) -> Sources:
        if settings.ticker:
            check_ticker(settings)
        files = [locate(name, self._folder, settings) for name in self.data.series]
        others = {key: locate(n, self._folder, settings) for key, n in self.data.others.items()}
        sources = Sources.from_settings(settings, self.data.options(), files, others)
        if self.data.universe:
            universe = locate_universe(self.data.universe, self._folder, settings)
            sources = replace(sources, data=files or None, universe=universe)
        return replace(sources, max_positions=self.data.slots())

    def inputs(self, settings: Settings) -> Inputs:
        """The strategy is loaded afresh, and a file of bars is read only if it has changed."""
        sources = self.sources(settings)
        if self.data.instruments:  # only here, so that a fault in them hides no preview
            spec = locate_instruments(self.data.instruments, self._folder)
            sources = replace(sources, instruments=read_instruments(spec))
        inputs = resolve(sources, reader=cached_reader(sources, files=True))
        inputs.check_window()
        return inputs

    def describe(self) -> dict[str, Any]:
        """The choices, and what they come to once the settings fill them in. It reads no bars."""
        try:
            settings = self.settings()
        except InputError:  # the screens must still open, for the user to put it right
            settings = Settings.model_construct()
        names = [self.data.universe] if self.data.universe else self.data.series
        symbols = [name.removeprefix("data:").removeprefix("working:") for name in names]
        symbols = symbols or [settings.ticker or settings.data or DEFAULT_DEMO]
        chosen = settings.ticker or settings.typed("timeframe")
        return {
            "data": self.data.model_dump(),
            "symbols": symbols,
            "label": ", ".join(symbols),
            "timeframe": settings.timeframe if chosen else None,
            "start": settings.start,
            "end": settings.end,
            "strategy": self.strategy or settings.strategy or DEFAULT,
            "genes": dict(self.genes),
            "values": dict(self.values),
        }

    def _strategy_spec(self, name: str) -> str:
        if not (named := FILE_SPEC.fullmatch(name)):
            return name  # the loader takes it for a built-in one
        return own_code(self._folder, named[1]) + (f":{named[2]}" if named[2] else "")


def form_entries(fields: Mapping[str, object]) -> dict[str, Entry]:
    """A form's filled-in fields as settings, which an error calls by their labels."""
    return {
        name: Entry(text, as_label(name))
        for name, value in fields.items()
        if value is not None and (text := str(value).strip())
    }
