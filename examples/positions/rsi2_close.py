"""RSI-2: buy a sharp fall in a rising market at the close, and sell the bounce at the close.

evobt optimize --strategy examples/positions/rsi2_close.py --data demo:sp500
"""

from evobt import Float, Int, Long, Strategy


class Rsi2(Strategy):
    """Nobody can trade a close after seeing it. Drop `fill` to see what the next open gives."""

    oversold = Float(2.0, 30.0, default=10.0)
    trend = Int(100, 250, default=200, step=10)
    bounce = Int(3, 10, default=5)

    def rules(self, bars):
        close = bars.close
        return Long(
            enter=(close.rsi(2) < self.oversold) & (close > close.sma(self.trend)),
            exit=close > close.sma(self.bounce),
            fill="close",
        )
