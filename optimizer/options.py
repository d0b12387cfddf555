"""What a search is asked to do, and on what hardware. The defaults stand here alone."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

from backtest.devices import DEVICES, ENGINES, GB
from backtest.seats import WORKER_MEMORY
from features.domain import Domain
from ohlcv import capacity
from ohlcv.errors import InputError
from optimizer import checks
from optimizer.aims.formula import ObjectiveFunction, Recalled, as_formula
from optimizer.aims.limits import parse_limit
from optimizer.aims.objective import COMBINES, OBJECTIVES, Objective
from optimizer.aims.tradeoff import Tradeoff
from optimizer.cluster.address import split_address

# JSON readers that hold numbers as doubles keep every seed up to this one exactly.
LARGEST_SEED = 2**53 - 1

# A metric, a function or FILE.py:function; or several, as a list or with commas between them.
Aims: TypeAlias = str | ObjectiveFunction | Sequence[str | ObjectiveFunction]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    population: int = 256
    generations: int = 40
    patience: int | None = None  # generations in a row with no better candidate that end it
    time_limit: float | None = None  # seconds, after which no generation is begun
    objective: Aims = "sharpe"
    min_trades: int = 10
    require: tuple[str, ...] = ()  # limits on metrics, such as "max_drawdown<0.2"
    combine: str = "mean"  # how the scores of several symbols become one
    holdout: float = 0.25
    mutation_rate: float = 0.1  # the chance that each gene of a child mutates
    sigma: float = 0.1  # a typical mutation's deviation, as a fraction of the gene's range
    elite_fraction: float = 1.0
    tournament_size: int = 3
    warm_start: tuple[Mapping[str, Any], ...] = ()  # earlier winners: their source and params

    def __post_init__(self) -> None:
        aims = list_aims(self.objective)
        vars(self).update(
            warm_start=tuple(self.warm_start),
            objective=aims[0] if len(aims) == 1 else aims,
            population=checks.whole("population", self.population, 2, capacity.POPULATION),
            generations=checks.whole("generations", self.generations, 1, capacity.GENERATIONS),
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
        if len(aims) > 1:
            checks.whole(
                "With several aims, population", self.population, 2, capacity.FRONT_POPULATION
            )
        _ = self.ranking  # a faulty objective is reported before any work is done

    @cached_property
    def aims(self) -> Objective:
        """How these options score candidates, and put them in order."""
        given = list_aims(self.objective)
        first, *further = (
            as_formula(each) or checks.one_of("objective", each, OBJECTIVES) for each in given
        )
        for place, aim in enumerate((first, *further)):
            if given[place] in given[:place]:
                raise InputError(f"The objective {aim} is given twice. Give each aim once.")
        shared = self.min_trades, tuple(map(parse_limit, self.require)), self.combine
        return Tradeoff(first, *shared, tuple(further)) if further else Objective(first, *shared)

    @property
    def ranking(self) -> Objective:
        """The first aim alone, whose score stands for a candidate wherever one number must."""
        return self.aims.aims[0]

    @property
    def objective_name(self) -> str:
        """A metric's name, `FILE.py:function` or `function()`. Only the first is in METRICS."""
        return str(self.ranking.aim)

    @property
    def aim_names(self) -> list[str]:
        """As `objective_name`, which is the first of them, for every aim."""
        return [str(each.aim) for each in self.aims.aims]

    def warm_values(self, genes: Sequence[Domain]) -> list[list[float]]:
        """The warm start's candidates, a row each."""
        return [[g.encode(each["params"][g.name]) for g in genes] for each in self.warm_start]

    def untimed(self, generations: int | None) -> "SearchOptions":
        """With no time limit, so that a seed repeats it. `generations` is where one ended it."""
        if self.time_limit is None:
            return self
        return replace(self, time_limit=None, generations=generations or self.generations)

    def to_dict(self) -> dict[str, Any]:
        """The options as JSON can hold them."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        if starts := given.pop("warm_start"):
            given["warm_start"] = list(starts)
        names = self.aim_names
        return given | {"objective": names if names[1:] else names[0], "require": [*self.require]}


def list_aims(objective: object) -> tuple[Any, ...]:
    """Each aim as it was given. A comma in the path of a function's file separates nothing."""
    if isinstance(objective, list | tuple):
        if not objective:
            raise InputError("objective is an empty list. Name at least one, such as sharpe.")
        return tuple(objective)
    if not isinstance(objective, str) or isinstance(objective, Recalled) or "," not in objective:
        return (objective,)
    aims, pieces = [], []
    for piece in objective.split(","):
        pieces.append(piece)
        text = ",".join(pieces).strip()
        if text.lower() in OBJECTIVES or re.search(r"\.py:\w+$", text, re.IGNORECASE):
            aims.append(text if ":" in text else text.lower())
            pieces.clear()
    return (*aims, *(piece.strip() for piece in pieces))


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
    cluster: str | None = None  # HOST:PORT of a Ray cluster's head

    def __post_init__(self) -> None:
        if self.cluster is not None:
            split_address(self.cluster)
        vars(self).update(
            engine=checks.one_of("engine", self.engine, ENGINES),
            device=checks.one_of("device", self.device, DEVICES),
            fallback=checks.flag("fallback", self.fallback),
            workers=None
            if self.workers is None
            else checks.whole("workers", self.workers, 1, capacity.WORKERS),
            worker_vram_gb=checks.positive("worker_vram_gb", self.worker_vram_gb),
            worker_timeout=None
            if self.worker_timeout is None
            else checks.positive("worker_timeout", self.worker_timeout),
        )

    @property
    def worker_memory(self) -> int:
        return max(1, round(min(self.worker_vram_gb, 1e9) * GB))
