"""A monthly rotation into the symbols that have risen most.

evobt optimize --strategy examples/portfolios/rotation.py --universe demo:basket
"""

from evobt import Int, Long, Portfolio, Strategy


class Rotation(Strategy):
    """At the first close of each month, sell what has fallen behind and buy the leaders."""

    lookback = Int(20, 250, default=120, step=5)
    slots = Int(2, 6, default=3)
    slack = Int(0, 5, default=1)  # places that a holding may slip before it is sold

    def rules(self, bars):
        momentum = bars.close.roc(self.lookback)
        rank = momentum.cross_rank()
        new_month = bars.month() != bars.month().ago(1)
        long = Long(
            enter=new_month & (rank <= self.slots),
            exit=new_month & (rank > self.slots + self.slack),
            priority=momentum,
        )
        return Portfolio(long, max_positions=self.slots)
