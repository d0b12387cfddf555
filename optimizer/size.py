"""The refusal of a search whose trials would not fit in memory when it ends."""

from backtest.metrics import METRICS
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from optimizer.ga.algorithm import GeneticSearch


def check_trials(search: GeneticSearch, symbols: int) -> None:
    options, genes = search.options, len(search.space.genes)
    # With either of these, the generations are only a bound, which is often set far out of reach.
    open_ended = options.time_limit or options.patience
    planned = options.population * (1 if open_ended else options.generations)
    most = limits.TRIAL_VALUES // (genes + symbols * len(METRICS))
    if planned > most and search.space.size > most:
        raise InputError(
            f"This search would score {planned:,} candidates, and the limit for its genes "
            f"({genes}) and symbols ({symbols}) is {most:,}. Lower the population or the "
            "generations, or give it a time limit."
        )
