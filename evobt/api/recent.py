"""The bars that `evaluate` was last given, so that calls in a loop read and check them once.

A DataFrame is known by its contents, never by its identity, because it can be changed in place.
Files are always read again.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import partial

import pandas as pd

from evobt.api.inputs import Data, gather
from ohlcv.candles import Candles
from ohlcv.demo import DEMOS, is_simulated
from ohlcv.frame_attrs import KEY
from ohlcv.loader import open_candles
from ohlcv.options import DataOptions
from ohlcv.support.notices import collecting, notify
from strategy.loader import Loaded, trace_for
from strategy.rules import Rules

_MOST_SERIES = 3
_MOST_CELLS = 4_000_000  # of one call's frames; beyond that a copy costs too much memory
_PLAIN = DataOptions()


class Recent:
    """A private copy of one call's data, and the bars that were made of it."""

    def __init__(self, data: Data, others: Mapping[str, Data]) -> None:
        self._data = _copy(data)
        self._others = {name: _copy(each) for name, each in others.items()}
        self._made: dict[object, tuple[Candles, list[str]]] = {}

    def holds(self, data: Data, others: Mapping[str, Data]) -> bool:
        return (
            list(others) == list(self._others)
            and _is_same(data, self._data)
            and all(map(_is_same, others.values(), self._others.values()))
        )

    def prepare(self, strategy: Loaded) -> tuple[Rules, Candles]:
        """The rules are traced anew, since they may read anything that Python can."""
        opener = partial(open_candles, self._data, _PLAIN)
        first = self._once(None, opener)
        rules = trace_for(strategy, first.bar_length)

        def complete() -> Candles:
            (candles,) = gather(rules, first, [opener], None, self._others, _PLAIN).values()
            return candles

        return rules, self._once((rules.columns, frozenset(rules.others.items())), complete)

    def _once(self, key: object, make: Callable[[], Candles]) -> Candles:
        if key not in self._made:
            with collecting() as notices:
                self._made[key] = make(), notices
            return self._made[key][0]
        candles, notices = self._made[key]
        for text in notices:
            notify(text)
        return candles


_recent: list[Recent] = []  # the latest first
_lock = threading.Lock()


def recall(data: object, others: object) -> Recent | None:
    """What is known of this data, or None if it is not of a kind that is remembered."""
    others = {} if others is None else others
    if not (isinstance(others, Mapping) and isinstance(data, str | pd.DataFrame)):
        return None
    given = [data, *others.values()]
    cells = sum(each.size for each in given if isinstance(each, pd.DataFrame))
    if cells > _MOST_CELLS or not all(map(_can_compare, given)):
        return None
    with _lock:
        found = next((each for each in _recent if each.holds(data, others)), None)
        found = found or Recent(data, others)
        _recent[:] = [found, *(each for each in _recent if each is not found)][:_MOST_SERIES]
    return found


def _can_compare(data: object) -> bool:
    """Python's objects are left out: they may change, and 1 equals True."""
    if not isinstance(data, pd.DataFrame):
        return isinstance(data, str) and data in DEMOS and is_simulated(data)
    kinds = {data.index.dtype, *data.dtypes.tolist()}
    return all(kind.kind in "fiubM" or isinstance(kind, pd.StringDtype) for kind in kinds)


def _copy(data: Data) -> Data:
    if not isinstance(data, pd.DataFrame):
        return data
    frame = data.copy()
    frame.index = data.index.copy(deep=True)  # which may be a view of the caller's array
    return frame


def _is_same(data: Data, kept: Data) -> bool:
    if isinstance(data, pd.DataFrame) and isinstance(kept, pd.DataFrame):
        return _heading(data) == _heading(kept) and data.equals(kept)
    return isinstance(data, str) and isinstance(kept, str) and data == kept


def _heading(frame: pd.DataFrame) -> tuple[object, ...]:
    """What the reader looks at, and `equals` does not."""
    index = frame.index
    return (
        type(index),
        index.dtype,
        repr((index.name, frame.columns.tolist())),
        frame.attrs.get(KEY),
    )
