"""The Turtle system: buy a breakout, add a unit every half ATR, and move the stop with each fill.

evobt optimize --strategy examples/positions/turtle.py --data demo:sp500
"""

from evobt import Add, Float, Int, Long, Short, Strategy, trade


class Turtle(Strategy):
    """Up to four units. One ATR moves the equity by `unit_risk` for each, as the Turtles sized."""

    entry_window = Int(20, 120, default=55)
    exit_window = Int(10, 60, default=20)
    spacing = Float(0.25, 1.5, default=0.5, step=0.25)  # in ATRs from the last fill
    unit_risk = Float(0.002, 0.01, default=0.005)

    def constraints(self):
        return self.exit_window < self.entry_window

    def rules(self, bars):
        outer, inner = bars.donchian(self.entry_window), bars.donchian(self.exit_window)
        atr = bars.atr(20)
        n = trade.at_signal(atr)

        def side(kind, sign, breakout, way_out):
            next_unit = trade.last_price + sign * self.spacing * n
            return kind(
                enter=True,
                enter_stop=breakout,
                size=self.unit_risk * bars.close / atr,
                max_leverage=4,
                priority=-abs(breakout - bars.close) / atr,  # in a basket, the nearest first
                add=[Add(stop=next_unit, when=trade.adds == done) for done in range(3)],
                moving_stop=(trade.last_price - sign * 2 * n, trade.follow(way_out)),
            )

        return side(Long, 1, outer.upper, inner.lower), side(Short, -1, outer.lower, inner.upper)
