"""Whether a device's figures can be trusted: a small population, there and on numba."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.hardware.allocation import allocate, on_numba
from backtest.hardware.devices import Gpu, Hardware
from backtest.metrics import METRICS
from backtest.window import find_window
from features.genes.constraints import Constraint
from features.genes.domain import Domain
from ohlcv.candles import Candles, Floats
from ohlcv.support.errors import EvobtError, NoResultError
from optimizer.evaluators.base import Evaluator, Job, LocalEvaluator, describe_worker
from optimizer.ga.space import Space
from optimizer.options import Acceleration
from strategy.rules import Rules

SAMPLE = 64

_TOLERANCE = 1e-9
_TIES = 0.05  # the share of individuals in which an exact tie may fall the other way
# One trade more or less changes a float32 score, so there the order counts. A small sample is
# noisier than a search, and a broken device comes nowhere near this.
_LEAST_RANK_AGREEMENT = 0.9
_FLOAT32_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Agreement:
    passed: bool
    detail: str  # what was found, as a clause


@dataclass(frozen=True, kw_only=True)
class Check:
    engine: str
    device: str
    name: str  # the hardware's
    passed: bool
    detail: str
    worker: dict[str, Any] | None = None  # what it really got; None if it never scored
    seconds: float | None = None  # for the population, start-up aside


def check_devices(
    hardware: Hardware, acceleration: Acceleration, rules: Rules, candles: Candles
) -> Iterator[Check]:
    """Each engine on the CPU, then torch on each GPU, and triton too if it is the chosen engine.

    Each runs in a spawned worker, and one that fails does not stop the rest.
    """
    from optimizer.evaluators.pool import PoolEvaluator

    window = find_window(candles, rules.warmup, None, None)
    population = sample_population(rules.genes, rules.constraints)
    memory, timeout = acceleration.worker_memory, acceleration.worker_timeout

    def score(evaluator: Evaluator) -> tuple[Floats, float, dict[str, Any]]:
        with closing(evaluator):
            series = evaluator.load(candles)
            evaluator.score([Job(series, window, population[:1])])
            began = perf_counter()
            (metrics,) = evaluator.score([Job(series, window, population)])
            return metrics, perf_counter() - began, describe_worker(evaluator.reports[0])

    expected, _, _ = score(LocalEvaluator(rules, Costs(), on_numba(hardware).specs[0]))
    pairs: list[tuple[str, Gpu | None]] = [("numba", None), ("torch", None)]
    pairs += [("torch", gpu) for gpu in hardware.gpus]
    if acceleration.engine == "triton":
        pairs += [("triton", gpu) for gpu in hardware.gpus if gpu.kind == "cuda"]
    for engine, gpu in pairs:
        device, name = (gpu.kind, gpu.name) if gpu else ("cpu", "CPU")
        check = Check(engine=engine, device=device, name=name, passed=False, detail="")
        only = replace(hardware, gpus=(gpu,) if gpu else ())
        try:
            one = allocate(only, engine=engine, device=device, workers=1, worker_memory=memory)
            found, seconds, worker = score(
                PoolEvaluator(rules, Costs(), one.specs, timeout=timeout)
            )
        except (EvobtError, RuntimeError) as error:
            yield replace(check, detail=str(error))
            continue
        agreement = compare(found, expected, one.specs[0].precision)
        yield replace(check, **vars(agreement), worker=worker, seconds=seconds)


def sample_population(
    genes: tuple[Domain, ...], constraints: tuple[Constraint, ...] = ()
) -> Floats:
    """Distinct individuals, always the same ones, drawn without touching any random state."""
    space, random = Space(genes, constraints), np.random.default_rng(0)
    if not constraints:
        drawn = space.values(random.random((SAMPLE, len(genes))))
    elif not len(drawn := space.draw(SAMPLE, random)):
        drawn = space.defaults
        if not space.allows(drawn).all():
            raise NoResultError(space.explain_emptiness())
    return space.matrix(sorted(set(map(tuple, drawn.tolist()))))


def compare(found: Floats, expected: Floats, precision: str) -> Agreement:
    """Set a device's metrics, computed in `precision`, against those of the CPU engine."""
    if precision == "float64":
        count = len(expected)
        same = int(_close(found, expected, _TOLERANCE).all(axis=1).sum())
        detail = f"{same} of {count} backtests match the CPU engine's to 1e-9"
        return Agreement(count - same <= _TIES * count, detail)
    # Where the figures themselves agree, their order may be no more than rounding.
    settled = _close(found, expected, _FLOAT32_TOLERANCE).mean(axis=0) >= 1 - _TIES
    ranks = {
        name: rank_agreement(found[:, column], expected[:, column])
        for column, name in enumerate(METRICS)
        if not settled[column]
    }
    if not ranks:
        return Agreement(True, f"its {precision} figures are within 1% of the CPU engine's")
    worst = min(ranks, key=ranks.__getitem__)
    detail = (
        f"its {precision} figures have a rank agreement of {ranks[worst]:.3f} with the CPU "
        f"engine's on {worst}, the lowest of any metric"
    )
    return Agreement(ranks[worst] >= _LEAST_RANK_AGREEMENT, detail)


def rank_agreement(one: Floats, other: Floats) -> float:
    """Spearman's correlation, with undefined scores last. It is 0 where one has no order."""
    ranks = pd.DataFrame({"one": one, "other": other}).rank(na_option="top").to_numpy()
    if not np.ptp(ranks, axis=0).all():
        return 0.0
    return float(np.corrcoef(ranks.T)[0, 1])


def _close(found: Floats, expected: Floats, tolerance: float) -> Floats:
    # A figure near zero is a difference of larger ones, and carries their rounding.
    near = np.isclose(found, expected, rtol=tolerance, atol=min(tolerance, 1e-4), equal_nan=True)
    return near.astype(np.float64)
