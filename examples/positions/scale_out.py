"""A scale-out: take a third at each of two targets, and let the rest run.

evobt optimize --strategy examples/positions/scale_out.py --data demo:sp500
"""

from evobt import Float, Int, Long, Reduce, Strategy, trade, where


class ScaleOut(Strategy):
    """Targets count in R, the distance to the first stop. After one, the trade risks nothing."""

    trend = Int(50, 250, default=150, step=10)
    stop_atr = Float(1.0, 4.0, default=2.0, step=0.25)
    first_target = Float(0.5, 2.0, default=1.0, step=0.25)

    def rules(self, bars):
        room = self.stop_atr * bars.atr(14)
        step = self.first_target * trade.at_signal(room)
        return Long(
            enter=bars.close.crosses_above(bars.close.ema(20))
            & (bars.close > bars.close.sma(self.trend)),
            risk=0.01,
            stop=bars.close - room,
            trail=2 * room,
            reduce=[Reduce(1 / 3, limit=trade.entry_price + k * step) for k in (1, 2)],
            moving_stop=where(trade.reductions > 0, trade.entry_price, float("nan")),
        )
