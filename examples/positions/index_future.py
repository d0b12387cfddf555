"""An index future in whole contracts, which trades fewer of them in a drawdown.

evobt optimize --strategy examples/positions/index_future.py --data demo:sp500
    --multiplier 50 --lot 1 --tick 0.25 --margin 0.06 --maintenance-margin 0.05
    --fee-per-unit 2.25 --slippage-ticks 1 --fee-bp 0 --slippage-bp 0 --capital 250000
"""

from evobt import Float, Int, Long, Strategy, account, last_trade, where


class IndexFuture(Strategy):
    """The index stands in for the contract here. Real futures bars must be adjusted for rolls."""

    low_window = Int(3, 20, default=7)
    stop_points = Float(10.0, 80.0, default=40.0, step=5.0)

    def rules(self, bars):
        close = bars.close
        rested = (last_trade.losing_streak < 3) | (last_trade.bars_ago >= 20)
        return Long(
            enter=(close <= close.lowest(self.low_window)) & (close > close.sma(200)) & rested,
            exit=close >= close.highest(self.low_window),
            stop=close - self.stop_points,
            units=where(account.drawdown > 0.05, 1, 2),
        )
