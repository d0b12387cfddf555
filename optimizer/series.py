"""How evaluators know a series, and how long they hold it."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

from ohlcv.candles import Candles

Held = TypeVar("Held")


class LoadedSeries(Generic[Held]):
    """What an evaluator holds for each series, from its first load until each load is dropped."""

    def __init__(self) -> None:
        self._held: dict[str, Held] = {}
        self._loads: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __getitem__(self, series: str) -> Held:
        return self._held[series]

    def names(self) -> list[str]:
        return list(self._held)

    def load(self, candles: Candles, prepare: Callable[[Candles], Held]) -> str:
        series = candles.key
        with self._lock:
            if series not in self._held:
                self._held[series] = prepare(candles)
            self._loads[series] += 1
        return series

    def drop(self, series: str, release: Callable[[str], None] | None = None) -> None:
        """`release` is called at the last drop, before the series can be loaded again."""
        with self._lock:
            if self._loads[series] <= 1:
                del self._held[series], self._loads[series]
                if release:
                    release(series)
            else:
                self._loads[series] -= 1

    def clear(self) -> None:
        with self._lock:
            self._held.clear()
            self._loads.clear()
