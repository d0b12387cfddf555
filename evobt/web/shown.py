"""What the page is looking at, kept so that a pan or a zoom need not backtest it again."""

from __future__ import annotations

from collections.abc import Mapping

from backtest.result import Result
from evobt.web.workspace import Workspace
from ohlcv.candles import Candles
from strategy.rules import Rules


class Shown:
    def __init__(self, space: Workspace) -> None:
        self._space = space

    def show_backtest(self, rules: Rules, symbols: Mapping[str, Candles], result: Result) -> None:
        """Make it what `backtestView("backtest")` shows."""
        self._backtest = rules, symbols, result
