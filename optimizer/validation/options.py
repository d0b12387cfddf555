"""What a validation is asked to do, and what it tells whoever is watching."""

from dataclasses import dataclass

from ohlcv.support import limits
from optimizer import options
from optimizer.options import LARGEST_SEED
from optimizer.validation.walk_forward import FOLDS


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    permutations: int | None = None  # None is 99, or more where other attempts call for them
    folds: int = FOLDS
    rolling: bool = False  # whether a fold's training bars move on, or only grow
    seed: int | None = None  # None is the run's

    def __post_init__(self) -> None:
        if self.permutations is not None:
            vars(self)["permutations"] = options.whole(
                "permutations", self.permutations, 1, limits.PERMUTATIONS
            )
        if self.seed is not None:
            vars(self)["seed"] = options.whole("seed", self.seed, 0, LARGEST_SEED)
        vars(self).update(
            folds=options.whole("folds", self.folds, 1, limits.FOLDS),
            rolling=options.flag("rolling", self.rolling),
        )


@dataclass(frozen=True, kw_only=True)
class ValidationProgress:
    """Given as each step begins, and after each of its searches. The luck test may end early."""

    step: str
    done: int
    planned: int
    seconds: float  # since the validation began
