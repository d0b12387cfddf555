"""What a validation is asked to do, and what it tells whoever is watching."""

from dataclasses import dataclass

from ohlcv.support import limits
from optimizer.options import LARGEST_SEED, Options, flag, option, whole


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(Options):
    # None is 99, or more where other attempts call for them.
    permutations: int | None = option(None, whole, 1, limits.PERMUTATIONS)
    folds: int = option(5, whole, 1, limits.FOLDS)
    rolling: bool = option(False, flag)  # whether a fold's training bars move on, or only grow
    seed: int | None = option(None, whole, 0, LARGEST_SEED)  # None is the run's


@dataclass(frozen=True, kw_only=True)
class ValidationProgress:
    """Given as each step begins, and after each of its searches. The first step may end early."""

    step: str
    done: int
    planned: int
    seconds: float  # since the validation began
