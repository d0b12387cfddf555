"""The charts of a search."""

import pandas as pd

from evobt import Choice, Int, Long, Strategy
from ohlcv.timeframes import DAY
from optimizer.plots import spread_chart
from strategy.base import trace


class Two(Strategy):
    window = Int(1, 50, default=5)
    column = Choice(["low", "high", "open"])

    def rules(self, bars):
        price = self.column.pick(low=bars.low, high=bars.high, open=bars.open)
        return Long(enter=bars.close > price.sma(self.window), max_bars=1)


def test_the_spread_has_each_generations_median_and_its_middle_eight_tenths():
    trials = pd.DataFrame(
        {
            "generation": [1] * 11 + [2] * 11,
            "param_window": [*range(1, 12), *range(31, 20, -1)],
            "param_column": ["low", "high", "open"] * 3 + ["low", "open"] + ["open"] * 11,
        }
    )
    genes = trace(Two, DAY).genes
    shown = spread_chart(trials, genes)
    assert [(each["x"], each["y"]) for each in shown["data"]] == [
        ([1, 2, 2, 1], [2, 22, 30, 10]),
        ([1, 2], [6, 26]),
        ([1, 2, 2, 1], [0, 2, 2, 2]),
        ([1, 2], [1, 2]),
    ]
    assert shown["layout"]["yaxis2"]["ticktext"] == ["low", "high", "open"]
    assert spread_chart(trials[:0], genes)["data"] == spread_chart(trials, ())["data"] == []
