from features.bars import Bars
from features.genes.types import Choice, Duration, Float
from strategy.base import Strategy
from strategy.sides import Long


class SellerExhaustion(Strategy):
    """Buy when heavy selling in a downtrend is absorbed; aim at a retracement of the fall."""

    ema_fast = Duration("12h", "48h", default="24h")
    ema_slow = Duration("84h", "14d", default="7d")
    z_window = Duration("84h", "14d", default="7d")
    atr_window = Duration("12h", "48h", default="24h")
    vol_z = Float(1.0, 3.5, default=2.0)
    tr_z = Float(0.8, 2.0, default=1.2)
    cloc_min = Float(0.4, 0.8, default=0.6)
    fib_lookback = Duration("12h", "48h", default="24h")
    fib_confirm = Duration("15min", "2h", default="75min")
    fib_level = Choice([0.382, 0.5, 0.618, 0.786, 1.0], default=0.618)
    stop_atr = Float(0.3, 3.0, default=0.7)
    max_hold = Duration("6h", "4d", default="24h")

    def rules(self, bars: Bars) -> Long:
        atr = bars.true_range.sma(self.atr_window)
        downtrend = bars.close.ema(self.ema_fast) < bars.close.ema(self.ema_slow)
        heavy = bars.volume.zscore(self.z_window) > self.vol_z
        wide = atr.zscore(self.z_window) > self.tr_z
        absorbed = (bars.close - bars.low) / (bars.high - bars.low) > self.cloc_min
        swing = bars.high.ago(self.fib_confirm).highest(self.fib_lookback)
        return Long(
            enter=downtrend & heavy & wide & absorbed,
            stop=bars.low - self.stop_atr * atr,
            target=bars.low + self.fib_level * (swing - bars.low),
            max_bars=self.max_hold,
        )
