"""Earlier looks: what the stored runs on the same bars have already seen and tried."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.study import Study
from strategy.rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class Looks:
    runs: tuple[Path, ...]  # the other stored runs on overlapping bars of the same series
    holdout_looks: int  # this run's included. 0 if it holds no bars out
    attempts: int  # this one included
    widest: Rules
    widened: Mapping[str, str]  # by gene, the range in words

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": [str(run) for run in self.runs],
            "holdout_looks": self.holdout_looks,
            "attempts": self.attempts,
            "widened": dict(self.widened),
        }

    def sentences(self) -> list[str]:
        return ["Attempts made elsewhere cannot be counted."]

    def holdout_notice(self) -> str | None:
        return None


def find_looks(study: Study, folders: Iterable[Path], own: Path | None) -> Looks:
    """Each of `folders` holds runs' folders. `own` is the study's, if it is stored."""
    return Looks(runs=(), holdout_looks=1, attempts=1, widest=study.rules, widened={})
