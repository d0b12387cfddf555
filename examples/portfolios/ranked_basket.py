"""A ranked basket: buy pullbacks in rising stocks, and give the slots to the strongest.

evobt optimize --strategy examples/portfolios/ranked_basket.py --universe demo:basket
"""

from evobt import Float, Int, Long, Portfolio, Strategy


class RankedBasket(Strategy):
    """More symbols dip than the account can hold, so `priority` chooses among them."""

    trend = Int(60, 250, default=150, step=10)
    window = Int(2, 14, default=5)
    oversold = Float(20.0, 50.0, default=40.0)
    stop_atr = Float(2.0, 8.0, default=5.0)
    hold = Int(10, 80, default=40)
    slots = Int(2, 8, default=4)

    def rules(self, bars):
        strength = bars.close.roc(self.trend)
        long = Long(
            enter=(strength > 0) & (bars.close.rsi(self.window) < self.oversold),
            stop=bars.close - self.stop_atr * bars.atr(20),
            max_bars=self.hold,
            priority=strength,
        )
        return Portfolio(long, max_positions=self.slots)
