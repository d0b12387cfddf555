"""Readers that outlive a call, known by what changes whenever their bars do."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import pandas as pd
from cachetools import LRUCache

from evobt.api.inputs.reader import Reader
from evobt.api.inputs.sources import Data, Sources
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX
from ohlcv.frame_attrs import KEY

T = TypeVar("T")
_MAX_CACHED_CELLS = 4_000_000  # of one DataFrame; beyond that its copies cost too much memory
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
