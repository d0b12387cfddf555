"""A user's strategy file. It passes strict mypy."""

from evobt import Bars, Float, Int, Long, Strategy


class Dip(Strategy):
    """Buy a fall below the mean; sell the return to it."""

    window = Int(10, 200, default=50)
    depth = Float(1.0, 3.0, default=2.0)

    def rules(self, bars: Bars) -> Long:
        return Long(
            enter=bars.close.zscore(self.window) < -self.depth,
            exit=bars.close > bars.close.sma(self.window),
            stop=bars.close - 2 * bars.atr(14),
            max_bars=96,
        )
