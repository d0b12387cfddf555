"""What a search tells whoever is watching it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

# Why a search ended: an option's limit, every candidate tried, or no new one to be found.
Ending: TypeAlias = Literal["generations", "patience", "time_limit", "exhausted", "none_found"]


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Given once before the first generation, with `generation` 0, and then after each."""

    generation: int  # how many are finished
    generations: int  # how many there will be: fewer than asked for if the search ends early
    seed: int
    objective: str
    engine: str  # this and the next two say what scores now, which a fallback changes
    device: str
    workers: int
    best: float | None  # on the training bars; None until a candidate qualifies
    evaluations: int
    seconds: float
    rate: float | None  # backtests a second
    seconds_left: float | None  # None after the first generation, which may include compiling
