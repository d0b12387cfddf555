from features.bars import Bars
from features.genes.types import Float, Int
from strategy.base import Strategy
from strategy.sides import Long


class Breakout(Strategy):
    """Buy a close above the channel in an uptrend, and follow it with a trailing stop."""

    channel = Int(10, 400, default=55)
    trend = Int(50, 1000, default=200)
    atr_window = Int(10, 100, default=20)
    trail_atr = Float(1.0, 8.0, default=3.0)

    def rules(self, bars: Bars) -> Long:
        breaks_out = bars.close > bars.high.ago(1).highest(self.channel)
        uptrend = bars.close > bars.close.sma(self.trend)
        return Long(enter=breaks_out & uptrend, trail=self.trail_atr * bars.atr(self.atr_window))
