"""Kaufman's adaptive moving average, whose recursion is an @indicator.

evobt optimize --strategy examples/kama.py --data SPX-1d.csv.gz

Run as a script, it backtests a variant that also reads a column of the data:

python examples/kama.py SPX-1d.csv.gz
"""

import sys

import numpy as np

from evobt import Float, Int, Long, Strategy, backtest, indicator, load


@indicator
def adaptive_mean(values, weights):
    result, mean = np.full(len(values), np.nan), None
    for bar in np.flatnonzero(np.isfinite(weights)):
        mean = values[bar] if mean is None else mean + weights[bar] * (values[bar] - mean)
        result[bar] = mean
    return result


class Kama(Strategy):
    """Buy when the average has risen from its low by more than noise; sell a like fall."""

    window = Int(5, 40, default=10)
    noise = Float(0.1, 3.0, default=1.0, log=True)

    def rules(self, bars):
        price = bars.close.log()
        path = abs(price - price.ago(1)).sum(self.window)
        efficiency = abs(price - price.ago(self.window)) / path
        kama = adaptive_mean(price, (2 / 31 + efficiency * (2 / 3 - 2 / 31)) ** 2)
        step = kama - kama.ago(1)
        band = self.noise * (step**2).sma(20).sqrt()
        risen, fallen = kama - kama.lowest(4) > band, kama.highest(4) - kama > band
        return Long(enter=risen & self.allowed(bars), exit=fallen)

    def allowed(self, bars):
        return True


if __name__ == "__main__":

    class ScoredKama(Kama):
        def allowed(self, bars):
            return bars.column("score") > 0.5

    frame = load(sys.argv[1])
    # In place of a model's score: the share of the last 50 bars that rose.
    frame["score"] = (frame["close"].diff() > 0).rolling(50).mean()
    print(backtest(ScoredKama, frame).metrics)
