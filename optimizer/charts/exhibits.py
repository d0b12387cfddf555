"""A study's winner, replayed for show."""

from backtest.charts import Exhibit
from backtest.result import Result, backtest_individual
from backtest.window import Window
from ohlcv.candles import Candles
from optimizer.study import Study


def exhibits_of(study: Study) -> dict[str, Exhibit]:
    """By symbol. They are the member's, if one stands in the winner's place."""

    def replay(candles: Candles, window: Window) -> Result:
        start, end = window.bounds(candles)
        return backtest_individual(
            study.rules, candles, study.winner, start=start, end=end, costs=study.costs
        )

    return {
        name: Exhibit(
            study.rules,
            candles,
            study.winner,
            replay(candles, train),
            None if held is None else replay(candles, held),
        )
        for name, (candles, train, held) in study.parts.items()
    }
