"""A channel breakout on stop orders, which risks the same share of equity on each trade.

evobt optimize --strategy examples/channel_breakout.py --data ETHUSDT-15m.csv.gz --timeframe 1h
"""

from evobt import Float, Int, Long, Short, Strategy, trade


class ChannelBreakout(Strategy):
    """Keep an order at each edge of the channel, and leave at the edge of a shorter one."""

    entry_window = Int(20, 120, default=40)
    exit_window = Int(5, 60, default=20)
    stop_atr = Float(1.0, 4.0, default=2.0, step=0.25)
    safe_at = Float(0.01, 0.08, default=0.03)  # the profit that moves the stop to break-even
    pause = Int(0, 24, default=3)

    def constraints(self):
        return self.exit_window < self.entry_window

    def rules(self, bars):
        outer, inner = bars.donchian(self.entry_window), bars.donchian(self.exit_window)
        room = self.stop_atr * bars.atr(20)
        safe = trade.break_even(self.safe_at, lock=0.002)
        both = {"enter": True, "risk": 0.01, "max_leverage": 2, "cooldown": self.pause}
        return (
            Long(
                enter_stop=outer.upper,
                stop=outer.upper - room,
                moving_stop=(trade.follow(inner.lower), safe),
                **both,
            ),
            Short(
                enter_stop=outer.lower,
                stop=outer.lower + room,
                moving_stop=(trade.follow(inner.upper), safe),
                **both,
            ),
        )
