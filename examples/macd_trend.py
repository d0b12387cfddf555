"""MACD crosses, taken only with the 4-hour trend.

evobt optimize --strategy examples/macd_trend.py --data ETHUSDT-15m.csv.gz --timeframe 1h
    --set signal=9 --require "max_drawdown<0.5"
"""

from evobt import Choice, Float, Int, Long, Strategy, minimum


class MacdTrend(Strategy):
    """Buy when MACD turns up below zero, while the 4-hour close is above its average."""

    fast = Int(5, 25, default=12)
    slow = Int(15, 60, default=26)
    signal = Int(5, 15, default=9)
    average = Choice(["ema", "sma", "wma", "hma", "dema", "tema"])
    trend = Int(20, 80, default=50, step=10)  # in 4-hour bars
    reward = Float(1.0, 3.0, default=1.5, step=0.25)

    def constraints(self):
        return self.fast < self.slow

    def rules(self, bars):
        x, n = bars.resample("4h").close, self.trend
        average = self.average.pick(
            ema=x.ema(n), sma=x.sma(n), wma=x.wma(n), hma=x.hma(n), dema=x.dema(n), tema=x.tema(n)
        )
        macd = bars.close.macd(self.fast, self.slow, self.signal)
        stop = minimum(bars.low.lowest(10), bars.close - bars.atr(14))
        return Long(
            enter=macd.line.crosses_above(macd.signal) & (macd.line < 0) & (x > average),
            stop=stop,
            target=bars.close + self.reward * (bars.close - stop),
        )
