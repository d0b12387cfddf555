"""Memory for series of one length, taken in large slabs and used again.

Fresh pages cost more than most indicators do. Large allocations get huge pages where the system has
them, and the row that was freed last, and is still in the processor's cache, is handed out first.
"""

from __future__ import annotations

import numpy as np

from ohlcv.candles import Floats

LARGEST_SLAB = 32 << 20


class Table:
    """A series and its address. An arena's row goes back when its table is let go."""

    __slots__ = ("_free", "address", "values")

    def __init__(self, values: Floats, free: list[Floats] | None = None) -> None:
        self.values = values
        self.address: int = values.__array_interface__["data"][0]
        self._free = free

    def __del__(self) -> None:
        if self._free is not None:
            self._free.append(self.values)


class Arena:
    """Threads may share it, as a list's `pop` and `append` are atomic."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._free: list[Floats] = []
        self._rows = 0

    def take(self) -> Table:
        try:
            return Table(self._free.pop(), self._free)
        except IndexError:
            # Slabs grow, so that a single backtest takes little.
            rows = max(1, min(self._rows, LARGEST_SLAB // (8 * self._length)))
            self._rows += rows
            first, *rest = np.empty((rows, self._length))
            self._free.extend(reversed(rest))
            return Table(first, self._free)
