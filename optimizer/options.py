"""What a search is asked to do, and on what hardware. The defaults stand here alone.

Checks of single options. Each returns the plain Python value, or says what it must be.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from backtest.hardware.allocation import WORKER_MEMORY
from backtest.hardware.devices import DEVICES, ENGINES, GB
from features.genes.domain import Domain
from ohlcv.support import limits as capacity
from ohlcv.support.errors import InputError, suggest
from optimizer import options
from optimizer.evaluators.ray.connection import split_address
from optimizer.objectives.constraints import parse_limit
from optimizer.objectives.custom import ObjectiveFunction, Recalled, as_formula
from optimizer.objectives.nsga2 import Tradeoff
from optimizer.objectives.objective import COMBINES, OBJECTIVES, Objective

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
            population=options.whole("population", self.population, 2, capacity.POPULATION),
            generations=options.whole("generations", self.generations, 1, capacity.GENERATIONS),
            patience=None if self.patience is None else options.whole("patience", self.patience, 1),
            time_limit=None
            if self.time_limit is None
            else options.positive("time_limit", self.time_limit),
            require=tuple(str(parse_limit(text)) for text in _listed(self.require)),
            combine=options.one_of("combine", self.combine, COMBINES),
            min_trades=options.whole("min_trades", self.min_trades, 0, 10**9),
            holdout=options.fraction("holdout", self.holdout, one=False),
            mutation_rate=options.fraction("mutation_rate", self.mutation_rate),
            sigma=options.fraction("sigma", self.sigma, zero=False),
            elite_fraction=options.fraction("elite_fraction", self.elite_fraction),
            tournament_size=options.whole("tournament_size", self.tournament_size, 1, 1_000),
        )
        if len(aims) > 1:
            options.whole(
                "With several aims, population", self.population, 2, capacity.FRONT_POPULATION
            )
        _ = self.ranking  # a faulty objective is reported before any work is done

    @cached_property
    def aims(self) -> Objective:
        """How these options score candidates, and put them in order."""
        given = list_aims(self.objective)
        first, *further = (
            as_formula(each) or options.one_of("objective", each, OBJECTIVES) for each in given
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
            engine=options.one_of("engine", self.engine, ENGINES),
            device=options.one_of("device", self.device, DEVICES),
            fallback=options.flag("fallback", self.fallback),
            workers=None
            if self.workers is None
            else options.whole("workers", self.workers, 1, capacity.WORKERS),
            worker_vram_gb=options.positive("worker_vram_gb", self.worker_vram_gb),
            worker_timeout=None
            if self.worker_timeout is None
            else options.positive("worker_timeout", self.worker_timeout),
        )

    @property
    def worker_memory(self) -> int:
        return max(1, round(min(self.worker_vram_gb, 1e9) * GB))


def whole(name: str, value: object, least: int, most: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {limits}, but it is {value!r}.")


def number(name: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and -1e308 < value < 1e308:  # type: ignore[operator]
        return float(value)
    raise InputError(f"{name} must be a finite number, but it is {value!r}.")


def positive(name: str, value: object) -> float:
    if (size := number(name, value)) > 0:
        return size
    raise InputError(f"{name} must be above 0, but it is {value!r}.")


def fraction(name: str, value: object, *, zero: bool = True, one: bool = True) -> float:
    """A number from 0 to 1. `zero` and `one` say whether each end is allowed."""
    share = number(name, value)
    if 0 < share < 1 or (zero and share == 0) or (one and share == 1):
        return share
    limits = f"{'at least' if zero else 'above'} 0 and {'at most' if one else 'below'} 1"
    raise InputError(f"{name} must be {limits}, but it is {value!r}. Write 25% as 0.25.")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, but it is {value!r}.")


def one_of(name: str, value: object, known: Collection[str]) -> str:
    if isinstance(value, str) and value in known:
        return value
    raise InputError(f"There is no {name} {value!r}. {suggest(str(value), known)}")
