"""What a search is asked to do, and on what hardware. The defaults stand here alone."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from backtest.devices import DEVICES, ENGINES, GB
from backtest.seats import WORKER_MEMORY
from optimizer import checks
from optimizer.formula import ObjectiveFunction, as_formula
from optimizer.limits import parse_limit
from optimizer.objective import COMBINES, OBJECTIVES, Objective

# JSON readers that hold numbers as doubles keep every seed up to this one exactly.
LARGEST_SEED = 2**53 - 1


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    population: int = 256
    generations: int = 40
    patience: int | None = None  # generations in a row with no better candidate that end it
    time_limit: float | None = None  # seconds, after which no generation is begun
    objective: str | ObjectiveFunction = "sharpe"  # a metric, a function or FILE.py:function
    min_trades: int = 10
    require: tuple[str, ...] = ()  # limits on metrics, such as "max_drawdown<0.2"
    combine: str = "mean"  # how the scores of several symbols become one
    holdout: float = 0.25
    mutation_rate: float = 0.1  # the chance that each gene of a child mutates
    sigma: float = 0.1  # a typical mutation's deviation, as a fraction of the gene's range
    elite_fraction: float = 1.0
    tournament_size: int = 3

    def __post_init__(self) -> None:
        vars(self).update(
            population=checks.whole("population", self.population, 2, 1_000_000),
            generations=checks.whole("generations", self.generations, 1),
            patience=None if self.patience is None else checks.whole("patience", self.patience, 1),
            time_limit=None
            if self.time_limit is None
            else checks.positive("time_limit", self.time_limit),
            require=tuple(str(parse_limit(text)) for text in _listed(self.require)),
            combine=checks.one_of("combine", self.combine, COMBINES),
            min_trades=checks.whole("min_trades", self.min_trades, 0, 10**9),
            holdout=checks.fraction("holdout", self.holdout, one=False),
            mutation_rate=checks.fraction("mutation_rate", self.mutation_rate),
            sigma=checks.fraction("sigma", self.sigma, zero=False),
            elite_fraction=checks.fraction("elite_fraction", self.elite_fraction),
            tournament_size=checks.whole("tournament_size", self.tournament_size, 1, 1_000),
        )
        _ = self.ranking  # a faulty objective is reported before any work is done

    @cached_property
    def ranking(self) -> Objective:
        """How these options score candidates, and put them in order."""
        aim = as_formula(self.objective) or checks.one_of("objective", self.objective, OBJECTIVES)
        return Objective(aim, self.min_trades, tuple(map(parse_limit, self.require)), self.combine)

    @property
    def objective_name(self) -> str:
        """A metric's name, `FILE.py:function` or `function()`. Only the first is in METRICS."""
        return str(self.ranking.aim)

    def untimed(self, generations: int | None) -> "SearchOptions":
        """With no time limit, so that a seed repeats it. `generations` is where one ended it."""
        if self.time_limit is None:
            return self
        return replace(self, time_limit=None, generations=generations or self.generations)

    def to_dict(self) -> dict[str, Any]:
        """The options as JSON can hold them."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return given | {"objective": self.objective_name, "require": list(self.require)}


def _listed(limits: object) -> Iterable[object]:
    return limits if isinstance(limits, Iterable) and not isinstance(limits, str) else [limits]


@dataclass(frozen=True, kw_only=True)
class Acceleration:
    engine: str = "auto"
    device: str = "auto"
    fallback: bool = True
    workers: int | None = None  # None leaves the choice to the evaluator
    worker_vram_gb: float = WORKER_MEMORY / GB  # what one worker needs of a GPU
    worker_timeout: float | None = None  # seconds for one batch; None leaves it to the pool

    def __post_init__(self) -> None:
        vars(self).update(
            engine=checks.one_of("engine", self.engine, ENGINES),
            device=checks.one_of("device", self.device, DEVICES),
            fallback=checks.flag("fallback", self.fallback),
            workers=None if self.workers is None else checks.whole("workers", self.workers, 1),
            worker_vram_gb=checks.positive("worker_vram_gb", self.worker_vram_gb),
            worker_timeout=None
            if self.worker_timeout is None
            else checks.positive("worker_timeout", self.worker_timeout),
        )

    @property
    def worker_memory(self) -> int:
        return max(1, round(min(self.worker_vram_gb, 1e9) * GB))
