"""`account` and `last_trade` as whole series, for the parts of a side that read them."""

from functools import cached_property

import numpy as np

from backtest.open_trades import untouched
from backtest.readings import Readings
from backtest.window import each_window
from ohlcv.candles import Floats
from ohlcv.panel import each_symbol

_LASTING = ("account.equity", "account.drawdown", "last_trade.losing_streak", "last_trade.profit")


class AccountHistory:
    """The `Figures` of one replay. Outside a symbol's window they are as at its nearer end."""

    def __init__(self, readings: Readings) -> None:
        self._readings, self.replay = readings, readings.replay
        self.lengths = np.array([len(each) for each in each_symbol(readings.candles)])
        self.starts = self.lengths.cumsum() - self.lengths

    def __call__(self, name: str) -> Floats:
        key, figures = name.partition("(")[0], self._figures
        return np.concatenate([own.get(key, np.full(n, np.nan)) for own, n in figures])

    def for_good(self, name: str) -> Floats | float:
        """The `Figures` long after each symbol's last bar, if no trade were made again."""
        if name not in _LASTING:
            return untouched(self._readings.costs.capital)(name)
        return np.repeat(self(name).take(self.starts + self.lengths - 1), self.lengths)

    @cached_property
    def _figures(self) -> list[tuple[dict[str, Floats], int]]:
        readings = self._readings
        windows = each_window(readings.candles, readings.window)
        figures = []
        for symbol, (own, length) in enumerate(zip(windows, self.lengths.tolist(), strict=True)):
            bars = np.arange(length).clip(own.first, own.last)
            facts = readings.when_flat(symbol, bars).facts if own.first <= own.last else {}
            figures.append((dict(facts), length))
        return figures
