"""Whether a checkpoint's trials would score the same today.

The rules' digest cannot see into an objective, or into all that an @indicator calls.
"""

from pathlib import Path

import numpy as np

from ohlcv.support.errors import InputError
from optimizer.evaluators.base import open_evaluator
from optimizer.ga.trials import Trials, join
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration
from optimizer.plan import Plan
from optimizer.tuning import loading, score

_SAMPLE = 8  # from each of the first and the last generation, beside the leader


def check_unchanged(plan: Plan, trials: Trials, folder: Path, precision: str) -> None:
    ends = [trials.generations[place].take(slice(_SAMPLE)) for place in (0, -1)]
    then, rules = join([trials.leader, *ends]), plan.origin.rules
    # A candidate that was wiped out inside a bar has lost its score.
    scores = np.where(np.isnan(then.scores), np.nan, trials.objective.scores(then.metrics))
    if not np.allclose(scores, then.scores, rtol=1e-8, atol=1e-10, equal_nan=True):
        raise InputError(
            f"The objective {plan.options.objective_name} does not score as it did in the run in "
            f"{folder}. Restore it, name it with --objective, or run the search again."
        )
    with (
        open_evaluator(rules, plan.costs, Acceleration(engine="numba", workers=1)) as exact,
        loading(exact, list(plan.parts.values()), then.values) as jobs,
    ):
        now = score(exact, jobs, then.values)
    place = COLUMN["total_return"]
    # In float32, rounding can move a trade, so only most of the sample need agree.
    tolerance, share = (1e-8, 1.0) if precision == "float64" else (1e-2, 0.5)
    same = np.isclose(now[..., place], then.metrics[..., place], tolerance, tolerance, True)
    if same.mean() < share:
        raise InputError(
            f"The candidates of the run in {folder} no longer earn what they did, so something "
            f"that {rules.name} uses has changed since. Restore it, or run the search again."
        )
