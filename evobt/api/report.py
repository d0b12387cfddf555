"""`report`: a stored run as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evobt.api.inputs import Data, Sources, Symbols
from evobt.api.runs import RunOrFolder, open_solution, record_of
from evobt.reports.run import write_run_report
from evobt.views.csv import check_report
from ohlcv.loader import DataSpec
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.options import Objectives
from strategy.loader import StrategySpec, stop_if_loading


@dataclass(frozen=True)
class Report:
    path: Path
    notices: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `evobt report --json` prints."""
        return {"report": str(self.path), "notices": list(self.notices)}


def report(
    run: RunOrFolder,
    *,
    out: str | os.PathLike[str] | None = None,
    member: int | None = None,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
) -> Report:
    """Write a stored run's report to `out`, or else into its folder.

    For a folder, `strategy`, `data`, `universe` and `others` give again what has moved or was only
    ever in memory. A `Run` carries its own.
    """
    stop_if_loading("report")
    given = Sources(strategy=strategy, data=data, universe=universe, others=others)
    return make_report(run, given, member=member, out=out)


def make_report(
    run: RunOrFolder,
    given: Sources,
    *,
    objective: Objectives | None = None,
    member: int | None,
    out: str | os.PathLike[str] | None,
) -> Report:
    folder = record_of(run, "report").folder
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a file, but it is {out!r}.")
    path = check_report("out", os.fspath(out)) if out else None
    with collecting() as notices:
        solution = open_solution(run, given, objective=objective, member=member, scoring=False)
        path = write_run_report(solution, folder, path)
    return Report(path, tuple(notices))
