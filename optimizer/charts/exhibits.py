"""A study's winner, replayed for show."""

from backtest.charts import Exhibit
from optimizer.study import Study


def exhibits_of(study: Study) -> dict[str, Exhibit]:
    """By symbol. They are the member's, if one stands in the winner's place."""
    return {
        name: Exhibit(
            study.rules,
            candles,
            study.winner,
            study.backtest(study.winner, candles, train),
            None if held is None else study.backtest(study.winner, candles, held),
        )
        for name, (candles, train, held) in study.parts.items()
    }
