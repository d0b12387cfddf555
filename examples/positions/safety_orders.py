"""Safety orders, as averaging bots place them: buy more at each step down, and sell all at once.

evobt optimize --strategy examples/positions/safety_orders.py --data demo:sp500
"""

from evobt import Add, Float, Long, Strategy, trade


class SafetyOrders(Strategy):
    """Most trades win a little. Look at the few that reach the stop with every order filled."""

    oversold = Float(20.0, 45.0, default=35.0)
    step = Float(0.005, 0.04, default=0.015)
    profit = Float(0.005, 0.04, default=0.015)

    def rules(self, bars):
        ladder = {1: 1, 2: 2, 4: 4}  # steps below the first fill, and the multiple to buy there
        return Long(
            enter=bars.close.rsi(7) < self.oversold,
            size=1 / (1 + sum(ladder.values())),  # so that the whole ladder can be paid for
            add=[
                Add(multiple, limit=trade.first_price * (1 - steps * self.step))
                for steps, multiple in ladder.items()
            ],
            moving_target=trade.take_profit(self.profit, net=True),
            moving_stop=trade.first_price * (1 - 7 * self.step),
        )
