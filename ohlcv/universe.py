"""Many symbols under one name: a folder, a pattern, a table of many tickers, or `demo:basket`.

A file that names no ticker is one symbol, called after the file. Rows that name their ticker
belong to it, whichever files they are in.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath

import pandas as pd

from ohlcv.candles import Candles
from ohlcv.demo import BASKET, DEMO_PREFIX, basket_frames, note_simulated
from ohlcv.frame_attrs import KEY
from ohlcv.loader import DataSpec, inspect_demo, open_reading
from ohlcv.options import DataOptions
from ohlcv.panel import check_size
from ohlcv.readers.bars import NoBarsError, read_table
from ohlcv.readers.files import File, find_paths, open_files, opening
from ohlcv.readers.formats.frames import read_frame
from ohlcv.readers.layout.column_names import words
from ohlcv.readers.read import is_meant_as_data, join_readings, open_table
from ohlcv.readers.reading import Reading, ReadOptions
from ohlcv.readers.split import split_tickers
from ohlcv.readers.table import LAYOUT, NoTableError, Table, check_rows, listed
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.support.notices import name_some, notify, notify_grouped, withholding
from ohlcv.symbols import name_symbols

_FRAME = "DataFrame"
# What people keep beside their bars.
_PAPERS = ("readme", "license", "licence", "changelog")
_NOT_BARS = (".md", ".rst", ".pdf", ".html", ".png", ".jpg", ".py", ".ipynb", ".toml", ".log")


def open_universe(
    source: DataSpec,
    options: DataOptions,
    extra: tuple[str, ...] = (),
    *,
    only: Collection[str] | None = None,
    most_symbols: int,
    most_bars: int,
    portfolio: bool = False,
) -> dict[str, Candles]:
    """Each symbol's checked bars, in order of name. With `only`, just the symbols that it names.

    Files that are too many and too long for a `portfolio` are refused at the first that shows it.
    """
    name = _name_of(source)
    if symbol := options.chosen_symbol:
        raise InputError(
            f"--symbol chooses one ticker, and --universe takes them all. Leave --symbol out, or "
            f"trade {symbol} alone with --data. For a second symbol's ticker, start with a comma, "
            "as in --symbol ,btc=BTCUSDT."
        )
    reading = ReadOptions(**vars(options), extra=extra)
    wanted = None if only is None else frozenset(only)
    universe = _Universe(name, options, reading, wanted, most_symbols, most_bars, portfolio)
    universe.check_symbols(len(wanted or ()))
    if isinstance(source, pd.DataFrame):
        universe.add_frame(source)
    elif name.startswith(DEMO_PREFIX):
        universe.add_basket()
    else:
        universe.add_files(list(_find_files(name)))
    return universe.finish()


def universe_files(source: DataSpec) -> list[Path]:
    """The files that `open_universe` would read. A DataFrame and `demo:basket` have none."""
    name = _name_of(source)
    if isinstance(source, pd.DataFrame) or name.startswith(DEMO_PREFIX):
        return []
    return list(_find_files(name).values())


@dataclass
class _Symbol:
    source: str
    readings: list[Reading] = field(default_factory=list)  # that wait for its further files
    candles: Candles | None = None
    notices: list[str] = field(default_factory=list)


@dataclass
class _Universe:
    """Gathers the symbols, one table at a time."""

    name: str
    options: DataOptions
    reading: ReadOptions
    only: frozenset[str] | None
    most_symbols: int
    most_bars: int
    portfolio: bool
    tickers: dict[str, _Symbol] = field(default_factory=dict)
    files: dict[str, _Symbol] = field(default_factory=dict)  # that name no ticker
    empty: list[str] = field(default_factory=list)  # tickers and files with no bars
    notices: dict[str, list[str]] = field(default_factory=dict)  # of tables of several tickers
    bars: int = 0  # that are checked
    rows: int = 0  # that wait to be
    loaded: str | None = None  # what `load` kept of a frame's timing

    def add_basket(self) -> None:
        if self.name != BASKET:
            raise InputError(
                f"{self.name} is no built-in universe. Use {BASKET}, or give one series as --data."
            )
        frames = {name: bars for name, bars in basket_frames().items() if self._wants(name)}
        self.check_symbols(len(frames))
        for name, frame in frames.items():
            symbol = self.tickers[name] = _Symbol(f"{BASKET}/{name}")
            with _working_on(name, symbol):
                found = inspect_demo(frame, symbol.source, self.options, self.reading.extra)
                symbol.candles = found.accept()
            self._count(bars=len(found.candles))
        note_simulated(BASKET)

    def add_frame(self, frame: pd.DataFrame) -> None:
        self.loaded = frame.attrs.get(KEY)
        tables = split_tickers(read_frame(_with_named_tickers(frame), _FRAME), self.reading)
        if None in tables:
            raise InputError(
                "The DataFrame names no tickers, so it is no universe. Give it a column or an "
                "index level called ticker, or pass one symbol's bars as data."
            )
        self._add_tickers(tables, [])

    def add_files(self, paths: list[str]) -> None:
        expected = sum(map(is_meant_as_data, paths))
        unread = []
        for path in paths:
            before = self.bars + self.rows
            try:
                for file in _unpacked(path):
                    self._add_file(file, expected, alone=path == self.name and not file.packing)
            except _UnreadableError as error:
                # A file that has come since a run was made is nothing to that run.
                known = self.only is None or self._name_in_only(path) or path == self.name
                if known or self.bars + self.rows > before:
                    raise InputError(str(error)) from None
                unread.append(str(error))
        if unread and self.tickers:
            notify(
                f"{self.name} has files that cannot be read, so any bars in them are missing. "
                f"{unread[0]}"
            )

    def finish(self) -> dict[str, Candles]:
        symbols = self._by_name()
        if missing := sorted((self.only or set()) - symbols.keys()):
            raise InputError(
                f"{self.name} has no bars of {listed(missing)}. Put them back, or search again on "
                "the symbols that it has now."
            )
        if not symbols:
            raise InputError(f"{self.name} has no bars. {LAYOUT}")
        opened = {
            name: symbol.candles or self._join(name, symbol) for name, symbol in symbols.items()
        }
        if (empty := sorted(set(self.empty) - symbols.keys())) and self.only is None:
            notify(f"{self.name} has symbols with no bars, which are left out: {name_some(empty)}.")
        self._note_spellings()
        notify_grouped(self.notices, what="files")
        sources = {name: symbol.source for name, symbol in symbols.items()}
        notify_grouped({name: symbol.notices for name, symbol in symbols.items()}, sources)
        return opened

    def check_symbols(self, count: int) -> None:
        if count > self.most_symbols:
            more = f" One account, with --max-positions, takes {limits.PORTFOLIO_SYMBOLS:,}."
            raise InputError(
                f"{self.name} has more than {self.most_symbols:,} symbols, which is the limit. "
                "Give it fewer, as with a pattern such as 'bars/[A-M]*.csv'."
                + (more if self.most_symbols == limits.SYMBOLS and not self.portfolio else "")
            )

    def _add_file(self, file: File, expected: int, *, alone: bool) -> None:
        """`expected` is how many symbols there are if each file is one."""
        tables = None
        try:
            with open_table(file) as table:
                with withholding() as notices:
                    tables = split_tickers(table, self.reading)
                if None not in tables:
                    self._add_tickers(tables, notices, file.name)
                elif self.only is None or self._name_in_only(file.name):
                    if self.only is None and not self.tickers:
                        self.check_symbols(expected)
                    self._add_unnamed(tables[None], notices)
                    added = self.files.get(tables[None].name)
                    if self.portfolio and added and added.candles and not self.tickers:
                        check_size(len(self.only) if self.only else expected, len(added.candles))
        except InputError as error:
            if tables is not None:
                raise
            if isinstance(error, NoTableError) and not (alone or is_meant_as_data(file.name)):
                self.empty.append(file.name)
            else:
                raise _UnreadableError(str(error)) from None

    def _add_unnamed(self, table: Table, notices: list[str]) -> None:
        symbol = _Symbol(table.name, notices=notices)
        try:
            with _working_on(_stem(table.name), symbol):
                reading = read_table(table, self.reading, table.name)
                symbol.candles = open_reading(reading, table.name, self.options)
        except NoBarsError:
            self.empty.append(table.name)
            return
        self.files[table.name] = symbol
        self.check_symbols(len(self.files) + len(self.tickers))
        self._count(bars=len(symbol.candles))

    def _add_tickers(
        self, tables: dict[str | None, Table], notices: list[str], file: str = _FRAME
    ) -> None:
        wanted = {name: table for name, table in tables.items() if name and self._wants(name)}
        self.check_symbols(len(self.files) + len(self.tickers.keys() | wanted.keys()))
        if wanted and len(tables) > 1:
            self.notices[file], notices = notices, []
        for name, table in wanted.items():
            found = _Symbol(table.name, notices=list(notices))
            try:
                with _working_on(name, found):
                    # What is said of the columns or the zone is the same for all, and said once.
                    reading = read_table(table, self.reading, self.name)
            except NoBarsError:
                self.empty.append(name)
                continue
            symbol = self.tickers.setdefault(name, _Symbol(table.name))
            if symbol.readings:
                symbol.source = f"{self.name} ({name})"
            symbol.readings.append(reading)
            symbol.notices += found.notices
            self._count(rows=len(reading.times))

    def _note_spellings(self) -> None:
        spellings: dict[tuple[str, ...], list[str]] = {}
        for ticker in sorted(self.tickers):
            spellings.setdefault(words(ticker), []).append(ticker)
        if alike := [" and ".join(map(repr, each)) for each in spellings.values() if each[1:]]:
            notify(
                f"{self.name} has tickers that differ only in case or punctuation, and each is a "
                f"symbol of its own: {name_some(alike)}. If they are one, write them alike."
            )

    def _join(self, name: str, symbol: _Symbol) -> Candles:
        with _working_on(name, symbol):
            reading = join_readings(symbol.readings, symbol.source)
            symbol.readings.clear()
            candles = open_reading(reading, symbol.source, self.options, self.loaded)
        self._count(bars=len(candles), rows=-len(reading.times))
        return candles

    def _count(self, *, bars: int = 0, rows: int = 0) -> None:
        self.bars += bars
        self.rows += rows
        # Rows that are to be resampled make fewer bars.
        if self.bars + (0 if self.options.timeframe else self.rows) > self.most_bars:
            raise InputError(
                f"{self.name} has more than {self.most_bars:,} bars in all, which is the limit. "
                "Use fewer symbols, shorter histories, or longer bars with --timeframe."
            )
        check_rows(self.rows, self.name)

    def _wants(self, name: str) -> bool:
        return self.only is None or name in self.only

    def _name_in_only(self, file: str) -> str | None:
        """The name that a file had among those of then, whatever files have come since."""
        parts = PurePath(file).parts
        names = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((name for name in (*names, _stem(file)) if name in (self.only or ())), None)

    def _by_name(self) -> dict[str, _Symbol]:
        if self.only is None:
            names = name_symbols(_below_common_folder(list(self.files)))
        else:
            names = [self._name_in_only(file) or file for file in self.files]
        symbols = dict(self.tickers)
        for name, symbol in zip(names, self.files.values(), strict=True):
            if (other := symbols.setdefault(name, symbol)) is not symbol:
                raise InputError(
                    f"{other.source} and {symbol.source} would both be the symbol {name}. Move or "
                    "rename one of the files."
                )
        return dict(sorted(symbols.items()))


class _UnreadableError(Exception):
    """A file failed before it was known whose bars it has."""


def _unpacked(path: str) -> Iterator[File]:
    try:
        yield from open_files(path)
    except InputError as error:
        raise _UnreadableError(str(error)) from None


@contextmanager
def _working_on(name: str, symbol: _Symbol) -> Iterator[None]:
    """Keep the block's notices for the symbol, and name the symbol in its errors."""
    try:
        with withholding() as notices:
            yield
    except NoBarsError:
        raise
    except InputError as error:
        raise InputError(f"Symbol {name}: {error}") from None
    symbol.notices += notices


def _name_of(source: DataSpec) -> str:
    if isinstance(source, pd.DataFrame):
        return "The DataFrame"
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A universe must be a folder, a pattern, a file or a DataFrame of many tickers, or "
            f"{BASKET}, not a {type(source).__name__}."
        )
    return os.fspath(source)


def _find_files(name: str) -> dict[str, Path]:
    with opening(name):
        paths = find_paths(name, BASKET)
    return {
        shown: path
        for shown, path in paths.items()
        if shown == name or not (path.stem.lower() in _PAPERS or path.suffix.lower() in _NOT_BARS)
    }


def _stem(file: str) -> str:
    return name_symbols([file])[0]


def _below_common_folder(files: list[str]) -> list[str]:
    """So that a symbol's name does not depend on where the universe lies."""
    paths = [PurePath(file).parts for file in files]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(parts[shared:]) for parts in paths]


def _with_named_tickers(frame: pd.DataFrame) -> pd.DataFrame:
    """`pd.concat` of a dict puts the tickers in an index level with no name."""
    index = frame.index
    if not isinstance(index, pd.MultiIndex) or index.nlevels != 2:
        return frame
    dated = [level.dtype.kind == "M" for level in index.levels]
    if sum(dated) != 1 or index.names[dated.index(False)] is not None:
        return frame
    named = frame.copy(deep=False)
    named.index = index.set_names("ticker", level=dated.index(False))
    return named
