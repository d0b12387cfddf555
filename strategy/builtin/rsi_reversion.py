from features.bars import Bars
from features.genes.types import Float, Int
from strategy.base import Strategy
from strategy.sides import Long, Short


class RsiReversion(Strategy):
    """Buy a low RSI and sell a high one, until it is back at 50."""

    rsi_window = Int(5, 50, default=14)
    band = Float(10.0, 35.0, default=20.0)
    atr_window = Int(10, 100, default=14)
    stop_atr = Float(0.5, 6.0, default=2.0)
    target_atr = Float(0.5, 6.0, default=3.0)
    max_hold = Int(4, 200, default=48)

    def rules(self, bars: Bars) -> tuple[Long, Short]:
        rsi = bars.close.rsi(self.rsi_window)
        atr = bars.atr(self.atr_window)
        risk, reward = self.stop_atr * atr, self.target_atr * atr
        return (
            Long(
                enter=rsi < 50 - self.band,
                exit=rsi > 50,
                stop=bars.close - risk,
                target=bars.close + reward,
                max_bars=self.max_hold,
            ),
            Short(
                enter=rsi > 50 + self.band,
                exit=rsi < 50,
                stop=bars.close + risk,
                target=bars.close - reward,
                max_bars=self.max_hold,
            ),
        )
