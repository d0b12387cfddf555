"""A dip buyer in the manner of freqtrade: an ROI table, a stop loss and a late trail.

evobt optimize --strategy examples/roi_trail.py --data BTCUSDT-15m.csv.gz
"""

from evobt import Bool, Duration, Float, Int, Long, Strategy, trade


class RoiTrail(Strategy):
    """Buy as the RSI leaves a low, and ask for less profit the longer that takes."""

    buy_rsi = Int(20, 40, default=30)
    sell_rsi = Int(55, 85, default=70)
    first_roi = Float(0.02, 0.10, default=0.04, step=0.005)
    patience = Duration("1h", "8h", default="3h")  # after this, half of the profit will do
    stoploss = Float(0.01, 0.10, default=0.03, step=0.005)
    trail_after = Float(0.005, 0.03, default=0.012, step=0.001)
    trail_by = Float(0.002, 0.02, default=0.005, step=0.001)
    exit_profit_only = Bool()

    def constraints(self):
        return self.trail_by < self.trail_after  # so that the trail starts in profit

    def rules(self, bars):
        rsi = bars.close.rsi(14)
        return Long(
            enter=rsi.crosses_above(self.buy_rsi),
            exit=(rsi > self.sell_rsi) & self.exit_profit_only.requires(trade.profit > 0),
            moving_target=trade.roi(
                [(0, self.first_roi), (self.patience, self.first_roi / 2), ("12h", 0.003)]
            ),
            moving_stop=(
                trade.stop_loss(self.stoploss),
                trade.trailing_stop(self.trail_by, after=self.trail_after),
            ),
            cooldown=4,
        )
