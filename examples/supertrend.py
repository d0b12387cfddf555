"""Supertrend, with its usual companions, searched on two symbols at once.

evobt optimize --strategy examples/supertrend.py --timeframe 1h
    --data BTCUSDT-15m.csv.gz --data ETHUSDT-15m.csv.gz --combine worst
    --objective examples/supertrend.py:steady
"""

from evobt import Bool, Choice, Float, Int, Long, Short, Strategy


class Supertrend(Strategy):
    """Go with each flip of the Supertrend line."""

    window = Int(7, 30, default=10)
    width = Float(1.5, 5.0, default=3.0, step=0.5)
    candles = Choice(["plain", "heikin_ashi"])
    use_adx = Bool(default=False)
    use_sar = Bool(default=False)  # the parabolic SAR leaves sooner than the next flip

    def rules(self, bars):
        up = self.candles.pick(
            plain=bars.supertrend(self.window, self.width).up,
            heikin_ashi=bars.heikin_ashi.supertrend(self.window, self.width).up,
        )
        adx, plus_di, minus_di = bars.adx(14)
        sar = bars.sar(0.02, 0.2)
        return (
            Long(
                enter=up & ~up.ago(1) & self.use_adx.requires((adx > 20) & (plus_di > minus_di)),
                exit=~up | (self.use_sar & (bars.close < sar)),
            ),
            Short(
                enter=~up & up.ago(1) & self.use_adx.requires((adx > 20) & (minus_di > plus_di)),
                exit=up | (self.use_sar & (bars.close > sar)),
            ),
        )


def steady(metrics):
    """An objective: the yearly return, less half of the deepest drawdown."""
    return metrics["cagr"] - metrics["max_drawdown"] / 2
