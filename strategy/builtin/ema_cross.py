from features.bars import Bars
from features.genes.types import Int
from strategy.base import Strategy
from strategy.sides import Long, Short


class EmaCross(Strategy):
    """Go long when the fast mean crosses above the slow one, and short when it crosses below."""

    fast = Int(5, 100, default=20)
    slow = Int(110, 600, default=200)

    def rules(self, bars: Bars) -> tuple[Long, Short]:
        fast, slow = bars.close.ema(self.fast), bars.close.ema(self.slow)
        up, down = fast.crosses_above(slow), fast.crosses_below(slow)
        return Long(enter=up, exit=down), Short(enter=down, exit=up)
