"""The winner of a search that ranked in float32, chosen from float64 scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ohlcv.candles import Floats
from optimizer.ga.trials import Trials, Veto

_FINALISTS = 64


def rescore_finalists(
    trials: Trials, score: Callable[[Floats], Floats], veto: Veto | None = None
) -> Trials:
    """The leaders as `score` judges them, which also decides who keeps to the limits.

    `score` gives metrics in the shape that the search was told: by symbol, if there are several.
    """
    values, metrics, scores = trials.everything()
    objective = trials.objective
    # Rounding can cost a candidate a trade, so those just short of a limit get their chance.
    slack = max(2, objective.min_trades // 10)
    lenient = replace(
        objective,
        min_trades=max(0, objective.min_trades - slack),
        limits=tuple(limit.loosened(0.02) for limit in objective.limits),
    )
    ranks = (rule.rank(metrics, scores) for rule in (objective, lenient))
    # Rounding can also put a member of the front just behind it.
    leaders = np.union1d(*(order[: max(_FINALISTS, 3 * front)] for order, front in ranks))
    final = Trials(trials.space, objective)
    final.add(values[leaders], score(values[leaders]), veto=veto)
    # Only all of them can show that none qualifies.
    if final.best_score is None and len(rest := np.delete(values, leaders, axis=0)):
        final.add(rest, score(rest), veto=veto)
    return final
