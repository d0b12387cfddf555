"""A pair: when two related symbols drift apart, buy the laggard and sell the leader.

evobt optimize --strategy examples/portfolios/pair.py
    --data demo:basket/SSS --data demo:basket/TTT
"""

from evobt import Float, Int, Long, Portfolio, Short, Strategy, log


class Pair(Strategy):
    """Each symbol's distance from the mean of the two mirrors the other's, so both legs signal."""

    window = Int(20, 200, default=60, step=5)
    width = Float(0.75, 3.0, default=1.5)

    def rules(self, bars):
        price = log(bars.close)
        z = (price - price.cross_mean()).zscore(self.window)
        return Portfolio(
            Long(enter=z < -self.width, exit=z > 0),
            Short(enter=z > self.width, exit=z < 0),
            max_positions=2,
        )
