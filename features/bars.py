"""The `bars` that a strategy's rules are given: columns, and indicators that need several."""

from __future__ import annotations

from typing import TYPE_CHECKING

from features.graph import Node, Op
from features.mistakes import mistake, unknown_name
from features.series import Number, Series, bar_count, compute, maximum, over


class Bars:
    """The bars being traded, as series."""

    @property
    def open(self) -> Series:
        return self._column("open")

    @property
    def high(self) -> Series:
        return self._column("high")

    @property
    def low(self) -> Series:
        return self._column("low")

    @property
    def close(self) -> Series:
        return self._column("close")

    @property
    def volume(self) -> Series:
        return self._column("volume")

    @property
    def true_range(self) -> Series:
        """The bar's range, stretched to the previous close where there is one."""
        return compute(Op.FILL, self._range_from_previous(), self.high - self.low)

    def atr(self, window: Number) -> Series:
        """Wilder's average true range."""
        return over(Op.WILDER, self._range_from_previous(), bar_count(window, "atr"))

    def _range_from_previous(self) -> Series:
        previous = self.close.ago(1)
        reach = maximum(abs(self.high - previous), abs(self.low - previous))
        return maximum(self.high - self.low, reach)

    def _column(self, name: str) -> Series:
        return Series(Node(Op.COLUMN, value=name))

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            if hasattr(Series, name):
                raise mistake(f"{name} works on one series. Say which: bars.close.{name}(...).")
            raise unknown_name("column or indicator", name, dir(type(self)))

        def __getitem__(self, key):
            column = key.lower() if isinstance(key, str) else "close"
            raise mistake(f"bars cannot be indexed. Write bars.{column}, and .ago(n) to look back.")
