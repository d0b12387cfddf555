"""What a search is asked to do, and on what hardware. The defaults stand here alone."""

import math
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from backtest.hardware.allocation import WORKER_MEMORY
from backtest.hardware.devices import DEVICES, ENGINES, GB
from features.genes.domain import Domain
from ohlcv.support import limits as capacity
from ohlcv.support.errors import InputError
from optimizer.objectives.constraints import OBJECTIVES, parse_limit
from optimizer.objectives.custom import ObjectiveFunction, StoredSpec, as_custom
from optimizer.objectives.nsga2 import MultiObjective
from optimizer.objectives.objective import COMBINES, Objective
from optimizer.objectives.other_names import suggest_metric

# JSON readers that hold numbers as doubles keep every seed up to this one exactly.
LARGEST_SEED = 2**53 - 1

# A metric, a function or FILE.py:function; or several, as a list or with commas between them.
Objectives: TypeAlias = str | ObjectiveFunction | Sequence[str | ObjectiveFunction]


# Why a search ended: an option's limit, every candidate tried, or no new one to be found.
Ending: TypeAlias = Literal["generations", "patience", "time_limit", "exhausted", "none_found"]
T = TypeVar("T")

_ADDRESS = re.compile(r"(?:([\w-]{1,63}(?:\.[\w-]{1,63})*)|\[([\da-fA-F:]+)\]):(\d{1,5})", re.ASCII)


# Each check returns the plain Python value, or says what the option must be.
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
    raise InputError(f"There is no {name} {value!r}. {suggest_metric(str(value), known)}")


def option(default: T, check: Callable[..., object], *limits: object, **ends: bool) -> T:
    """A field of `Options`, with its check."""
    return field(default=default, metadata={"check": lambda *given: check(*given, *limits, **ends)})


@dataclass(frozen=True)
class Options:
    """Checks each field that `option` declares. None passes where it is the default."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.metadata and (value is not None or each.default is not None):
                vars(self)[each.name] = each.metadata["check"](each.name, value)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    population: int = option(256, whole, 2, capacity.POPULATION)
    generations: int = option(40, whole, 1, capacity.GENERATIONS)
    # Generations in a row with no better candidate that end it.
    patience: int | None = option(None, whole, 1)
    time_limit: float | None = option(None, positive)  # seconds, after which no generation begins
    objective: Objectives = "sharpe"
    min_trades: int = option(10, whole, 0, 10**9)
    require: Iterable[str] = ()  # limits on metrics, such as "max_drawdown<0.2". It becomes a tuple
    combine: str = option("mean", one_of, COMBINES)  # how several symbols' scores become one
    holdout: float = option(0.25, fraction, one=False)
    mutation_rate: float = option(0.1, fraction)  # the chance that each gene of a child mutates
    # A typical mutation's deviation, as a fraction of the gene's range.
    sigma: float = option(0.1, fraction, zero=False)
    elite_fraction: float = option(1.0, fraction)
    tournament_size: int = option(3, whole, 1, 1_000)
    warm_start: tuple[Mapping[str, Any], ...] = ()  # earlier winners: their source and params

    def __post_init__(self) -> None:
        super().__post_init__()
        objectives = list_objectives(self.objective)
        vars(self).update(
            warm_start=tuple(self.warm_start),
            objective=objectives if objectives[1:] else objectives[0],
            require=tuple(str(parse_limit(text)) for text in _listed(self.require)),
        )
        if len(objectives) > 1:
            whole(
                "With several objectives, population", self.population, 2, capacity.FRONT_POPULATION
            )
        _ = self.ranking  # a faulty objective is reported before any work is done

    @cached_property
    def ranking(self) -> Objective:
        """How these options score candidates, and put them in order."""
        given = list_objectives(self.objective)
        first, *further = (
            as_custom(each) or one_of("objective", each, OBJECTIVES) for each in given
        )
        for place, each in enumerate((first, *further)):
            if given[place] in given[:place]:
                raise InputError(f"The objective {each} is given twice. Give each objective once.")
        shared = self.min_trades, tuple(map(parse_limit, self.require)), self.combine
        return (
            MultiObjective(first, *shared, tuple(further)) if further else Objective(first, *shared)
        )

    @property
    def primary(self) -> Objective:
        """The first objective, whose score stands for a candidate wherever one number must."""
        return self.ranking.objectives[0]

    @property
    def objective_name(self) -> str:
        """A metric's name, `FILE.py:function` or `function()`. Only the first is in METRICS."""
        return str(self.primary.measure)

    @property
    def objective_names(self) -> list[str]:
        """As `objective_name`, which is the first of them, for every objective."""
        return [str(each.measure) for each in self.ranking.objectives]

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
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        if starts := given.pop("warm_start"):
            given["warm_start"] = list(starts)
        names = self.objective_names
        return given | {"objective": names if names[1:] else names[0], "require": [*self.require]}


def list_objectives(objective: object) -> tuple[Any, ...]:
    """Each objective as it was given. A comma in a function's path separates nothing."""
    if isinstance(objective, list | tuple):
        if not objective:
            raise InputError("objective is an empty list. Name at least one, such as sharpe.")
        return tuple(objective)
    if not isinstance(objective, str) or isinstance(objective, StoredSpec) or "," not in objective:
        return (objective,)
    objectives, pieces = [], []
    for piece in objective.split(","):
        pieces.append(piece)
        text = ",".join(pieces).strip()
        if text.lower() in OBJECTIVES or re.search(r"\.py:\w+$", text, re.IGNORECASE):
            objectives.append(text if ":" in text else text.lower())
            pieces.clear()
    return (*objectives, *(piece.strip() for piece in pieces))


def _listed(limits: object) -> Iterable[object]:
    return limits if isinstance(limits, Iterable) and not isinstance(limits, str) else [limits]


@dataclass(frozen=True, kw_only=True)
class Acceleration(Options):
    engine: str = option("auto", one_of, ENGINES)
    device: str = option("auto", one_of, DEVICES)
    fallback: bool = option(True, flag)
    workers: int | None = option(None, whole, 1, capacity.WORKERS)  # None: the evaluator chooses
    worker_vram_gb: float = option(WORKER_MEMORY / GB, positive)  # what one worker needs of a GPU
    worker_timeout: float | None = option(None, positive)  # seconds for one batch
    cluster: str | None = None  # HOST:PORT of a Ray cluster's head

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cluster is not None:
            split_address(self.cluster)

    @property
    def takes_the_fastest(self) -> bool:
        """Whether the work may run on the CPU for its speed alone, though there is a GPU."""
        return self.engine == self.device == "auto" and self.fallback

    @property
    def worker_memory(self) -> int:
        return max(1, round(min(self.worker_vram_gb, 1e9) * GB))


def split_address(address: object) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not parts or not 0 < int(parts[3]) < 2**16:
        raise InputError(
            "cluster must be the HOST:PORT of a Ray cluster's head, such as 10.0.0.5:6379, but "
            f"it is {address!r}."
        )
    return parts[1] or parts[2], int(parts[3])


def choose_seed(seed: object) -> int:
    """The user's seed, or one that is drawn without touching anybody's random state."""
    if seed is None:
        return secrets.randbelow(10**9)
    return whole("seed", seed, 0, LARGEST_SEED)
