"""One series of downloaded bars on disk.

Its folder holds `bars.parquet` and, during a download, one part for each page. Each file records
the ranges that it covers, so bars and coverage arrive in one atomic step. A download ends by
merging the parts, which keeps its writing linear. Bars that are to replace the series gather in
the subfolder `replacement`, where no reader looks.
"""

from __future__ import annotations

import json
import re
import shutil
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from urllib.parse import unquote
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ohlcv.candles import COLUMNS, Integers, utc_index
from ohlcv.download.ranges import TimeRange, merge_ranges
from ohlcv.support.errors import InputError
from ohlcv.support.files import atomic_write, write_errors
from ohlcv.timeframes import DAY, format_duration, parse_duration

FORMAT = 1
POLYGON = "polygon"

_PLAIN = frozenset((string.ascii_uppercase + string.digits + "-").encode())
_FOLDER = re.compile(r"((?:[A-Z0-9-]|_[0-9A-F]{2})+)-([1-9]\d*[smhdw])")
_LONGEST_NAME = 120
_ADVICE = "Free some space, close any program that has the folder's files open, or set DATA_DIR."


def source_name(exchange: str | None) -> str:
    name = (exchange or POLYGON).lower()
    return POLYGON if name == "massive" else name


def ticker_of(file: Path) -> str | None:
    """The ticker whose stored bars this file holds, going by its path."""
    found = _FOLDER.fullmatch(file.parent.name)
    return unquote(found[1].replace("_", "%")) if found and file.name == "bars.parquet" else None


def bar_frame(times: Sequence[int], values: Sequence[Sequence[float]]) -> pd.DataFrame:
    table = np.array(values, dtype=np.float64).reshape(-1, len(COLUMNS))
    return pd.DataFrame(table, utc_index(np.array(times, dtype=np.int64)), list(COLUMNS))


def instants(bars: pd.DataFrame) -> Integers:
    return bars.index.to_numpy(dtype="datetime64[ns]").astype(np.int64)


def within(bars: pd.DataFrame, period: TimeRange) -> pd.DataFrame:
    times = instants(bars)
    return bars.loc[(times >= period.start) & (times < period.stop)]


@dataclass(frozen=True, eq=False)
class CachedBars:
    """Bars, and the ranges in which the provider has no others."""

    bars: pd.DataFrame
    covered: list[TimeRange]


@dataclass(frozen=True)
class BarCache:
    data_dir: Path
    source: str
    ticker: str
    bar_length: int
    subfolder: str = ""

    @classmethod
    def all_in(cls, data_dir: Path) -> list[BarCache]:
        caches = set()
        for pattern in ("*/*/bars.parquet", "*/*/part-*.parquet"):
            for folder in {path.parent for path in data_dir.glob(pattern)}:
                if found := _FOLDER.fullmatch(folder.name):
                    ticker = str(ticker_of(folder / "bars.parquet"))
                    caches.add(cls(data_dir, folder.parent.name, ticker, parse_duration(found[2])))
        return sorted(caches, key=lambda cache: (cache.source, cache.ticker, cache.bar_length))

    @property
    def timeframe(self) -> str:
        return format_duration(self.bar_length)

    @property
    def grid(self) -> int:
        """The unit of covered ranges. Providers differ on the day on which a longer bar opens."""
        return min(self.bar_length, DAY)

    @property
    def folder(self) -> Path:
        # Only capitals stay as they are, so names differ where a file system ignores case. The
        # timeframe keeps a ticker such as CON from naming a device on Windows.
        raw = self.ticker.encode(errors="replace")
        name = "".join(chr(byte) if byte in _PLAIN else f"_{byte:02X}" for byte in raw)
        if not 0 < len(name) <= _LONGEST_NAME or not re.fullmatch(r"\w+", self.source):
            raise InputError(f"{self.ticker!r} on {self.source!r} cannot be a ticker. Check both.")
        return self.data_dir / self.source / f"{name}-{self.timeframe}" / self.subfolder

    @property
    def file(self) -> Path:
        return self.folder / "bars.parquet"

    @property
    def replacement(self) -> BarCache:
        return replace(self, subfolder="replacement")

    def read(self) -> CachedBars:
        """It needs no lock: a part that vanishes meanwhile is in the file, which is read last."""
        found = []
        for path in (*self._parts(), self.file):
            with suppress(FileNotFoundError):
                found.append(_read(path))
        if not found:
            return CachedBars(bar_frame([], []), [])
        bars = pd.concat([cached.bars for cached in (found[-1], *found[:-1])])
        covered = merge_ranges(period for cached in found for period in cached.covered)
        return CachedBars(bars.loc[~bars.index.duplicated()].sort_index(), covered)

    @contextmanager
    def locked(self, waiting: Callable[[], None]) -> Iterator[None]:
        """The sole right to write, which the methods below need."""
        from filelock import FileLock, Timeout

        with write_errors(self.folder, _ADVICE):
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / "lock")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                waiting()
                lock.acquire()
        try:
            _discard(self.folder.glob(".partial-*"))  # of a fetch that was killed
            yield
        finally:
            lock.release()

    def add(self, bars: pd.DataFrame, period: TimeRange) -> None:
        _write(self.folder / f"part-{uuid4().hex}.parquet", CachedBars(bars, [period]))

    def merge(self) -> None:
        if parts := self._parts():
            _write(self.file, self.read())
            _discard(parts)

    def supersede(self, cached: CachedBars) -> Path:
        """Replace the series in one atomic step, and return the file that keeps the old bars."""
        self.merge()
        names = (self.folder / f"superseded-{number}.parquet" for number in count(1))
        backup = next(path for path in names if not path.exists())
        with write_errors(backup, _ADVICE):
            for part in self._parts():  # one that stayed would mix old prices with the new
                part.unlink()
        _write(backup, self.read())
        _write(self.file, cached)
        return backup

    def clear(self) -> None:
        with write_errors(self.folder, _ADVICE), suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _parts(self) -> list[Path]:
        return sorted(self.folder.glob("part-*.parquet"))


def _discard(paths: Iterable[Path]) -> None:
    """Windows keeps a file that a reader or a virus scanner has open. A later fetch removes it."""
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _write(path: Path, cached: CachedBars) -> None:
    table = pa.Table.from_pandas(cached.bars)
    about = json.dumps({"format": FORMAT, "covered": cached.covered})
    table = table.replace_schema_metadata({**table.schema.metadata, b"evobt": about})
    with write_errors(path, _ADVICE):
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            pq.write_table(table, file, write_page_checksum=True)


def _read(path: Path) -> CachedBars:
    content = path.read_bytes()
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        about = json.loads(file.schema_arrow.metadata[b"evobt"])
        if about["format"] <= FORMAT:
            table = file.read()
            times = table["time"].cast(pa.timestamp("ns", "UTC")).cast(pa.int64()).to_numpy()
            columns = {name: table[name].cast(pa.float64()).to_numpy() for name in COLUMNS}
            covered = [TimeRange(int(start), int(stop)) for start, stop in about["covered"]]
            return CachedBars(pd.DataFrame(columns, utc_index(times)), covered)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged, or was not written by fetch. Delete it and fetch the bars again."
        ) from None
    raise InputError(
        f"{path} has format {about['format']}, from a newer evobt. This one reads format "
        f"{FORMAT}. Upgrade evobt, or set DATA_DIR to another folder."
    )
