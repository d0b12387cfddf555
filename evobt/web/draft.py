"""The choices made so far. They stand for flags, so with none it is the command line's default."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from evobt.api import optimize
from evobt.api.inputs import prepare
from evobt.cli.inputs import Inputs, check_window, guarding_load
from evobt.cli.selection import READING_FLAGS, file_options, select_bars
from evobt.config.envfile import Entry
from evobt.config.settings import Settings, read_settings
from evobt.web.series import check_shelves, locate
from evobt.web.session import Workspace, inside
from ohlcv.candles import Candles
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX
from ohlcv.options import parse_columns
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.options import list_aims
from strategy.builtin import DEFAULT
from strategy.loader import load_strategy
from strategy.sources import FILE_SPEC

_FLAGS = {"start": "--from", "end": "--to"}


class DataChoice(BaseModel):
    """Each field is the flag of its name. Empty text leaves the flag out."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    series: tuple[str, ...] = ()  # a name for each symbol, as `series.locate` takes it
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

    def reading(self) -> dict[str, Any]:
        given = {name: value for name in READING_FLAGS if (value := getattr(self, name))}
        return given | ({"columns": parse_columns(self.columns)} if self.columns else {})


class Draft:
    """Change a choice by assigning it anew. Names from the page are checked at each use."""

    def __init__(self, space: Workspace) -> None:
        self.data = DataChoice()
        self.strategy: str | None = None  # a built-in name, FILE.py or FILE.py:Class
        self.genes: Mapping[str, str] = {}  # ranges and pins for a search, as --set takes them
        self.values: Mapping[str, str] = {}  # for a backtest, likewise
        self._folder = space.folder
        self._opened: dict[object, tuple[Candles, list[str]]] = {}
        self._lock = threading.Lock()

    def choose_strategy(self, name: str | None) -> None:
        """Another strategy has other genes, so it drops the ranges and values."""
        if name:
            self._strategy_spec(name)
        if (name or None) != self.strategy:
            self.strategy, self.genes, self.values = name or None, {}, {}

    def settings(self, **flags: object) -> Settings:
        """Read afresh. `flags` are further settings by field name, and None leaves one out."""
        data = self.data
        check_objective(self._folder, str(flags.get("objective") or ""))
        given = data.model_dump(include={"ticker", "exchange", "timeframe", "start", "end"})
        given |= {"data": data.series[0] if data.series else None}
        given |= {"strategy": self.strategy and self._strategy_spec(self.strategy), **flags}
        settings = read_settings(as_flags(given), chooses_bars=True)
        if not data.series:
            return settings
        # Only the settings say where the data folder is.
        return settings.model_copy(update={"data": locate(data.series[0], self._folder, settings)})

    def files(self, settings: Settings) -> list[str | None]:
        """Each symbol's `--data`. None is the settings' ticker, or else the default series."""
        located: list[str | None] = [locate(n, self._folder, settings) for n in self.data.series]
        return located or [settings.data]

    def others(self, settings: Settings) -> dict[str, str]:
        return {name: locate(n, self._folder, settings) for name, n in self.data.others.items()}

    def bars(self, settings: Settings, file: str | None, extra: tuple[str, ...] = ()) -> Candles:
        """One of `files`, which is read again only when it has changed."""
        reading = self.data.reading()
        select = partial(select_bars, settings, reading, None, file, extra)
        if settings.ticker:
            check_shelves(settings)
            return select()
        if (version := _version(file)) is None:
            return select()
        how = repr(reading), settings.timeframe, settings.typed("timeframe"), settings.exchange
        return self._remembered((file, version, how, extra), select)

    def inputs(self, settings: Settings | None = None) -> Inputs:
        """The strategy, loaded afresh, with its rules and all the bars that they read."""
        settings = settings or self.settings()
        openers = [partial(self.bars, settings, file) for file in self.files(settings)]
        options = file_options(settings, self.data.reading())
        with guarding_load(str(settings.strategy)):
            with settings.explaining("strategy"):
                loaded = load_strategy(settings.strategy or DEFAULT)
            rules, symbols = prepare(loaded, openers, None, self.others(settings), options)
        check_window(settings, *symbols.values())
        return Inputs(loaded, rules, symbols)

    def search_arguments(self, settings: Settings) -> dict[str, Any]:
        """For `optimizing.open_search(**arguments)`, less `out` and `progress`."""
        inputs = self.inputs(settings)
        chosen = {"strategy": inputs.strategy, "data": inputs.symbols}
        return chosen | settings.arguments(optimize.optimize) | {"genes": dict(self.genes)}

    def describe(self) -> dict[str, Any]:
        """The choices, and what they come to once the settings fill them in. It reads no bars."""
        try:
            settings = self.settings()
        except InputError:  # the screens must still open, for the user to put it right
            settings = Settings.model_construct()
        symbols = [name.removeprefix("data:").removeprefix("working:") for name in self.data.series]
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

    def _remembered(self, key: object, select: Callable[[], Candles]) -> Candles:
        with self._lock:
            if not (found := self._opened.pop(key, None)):
                with collecting() as notices:
                    found = select(), notices
            self._opened[key] = found
            while len(self._opened) > 2 * max(len(self.data.series), 1):  # each, with its extras
                del self._opened[next(iter(self._opened))]
        for notice in found[1]:
            notify(notice)
        return found[0]


def as_flags(given: Mapping[str, object]) -> dict[str, Entry]:
    """Settings by field name, as if they had been typed. Empty ones are left out."""
    return {
        name: Entry(text, _FLAGS.get(name, f"--{name.replace('_', '-')}"))
        for name, value in given.items()
        if value is not None and (text := str(value).strip())
    }


def own_code(folder: Path, name: str) -> str:
    """The path of a Python file that the page named. It will be run, so no upload may pass."""
    path = inside(folder, name)
    if path.suffix.lower() != ".py":
        raise InputError(f"{name} is not a Python file. Name one in {folder}.")
    short = str(path.relative_to(folder))
    return str(path) if short.startswith("~") else short


def check_objective(folder: Path, text: str) -> None:
    """Checking an objective runs its file, so one from the page must first be the folder's own."""
    for aim in list_aims(text.strip()):
        if ".py" in aim.lower():
            name = re.sub(r":\w*$", "", aim)
            own_code(folder, os.path.expanduser(name))  # noqa: PTH111


def _version(file: str | None) -> object:
    """What changes when the bars do. None for a folder or a pattern, where nothing tells."""
    if file is None or file.startswith(DEMO_PREFIX):
        return DEMO_PREFIX
    if not (path := Path(file).expanduser()).is_file():
        return None
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
