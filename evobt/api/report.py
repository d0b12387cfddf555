"""`report`: a stored run as one HTML file. No other module of the API imports the reports."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evobt.api.inputs import Data, Sources, Symbols
from evobt.api.runs import RunOrFolder, open_solution, record_of
from evobt.reports import check_report, leave_report, report_path, write_run_report
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.options import Objectives
from optimizer.run import Run, choose_member, solution_of
from strategy.loader import StrategySpec, stop_if_loading

__all__ = ["Report", "leave_report", "make_report", "report", "report_path"]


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
    others: Mapping[str, Data] | None = None,
) -> Report:
    """Write a stored run's report to `out`, or else into its folder.

    For a folder, `strategy`, `data` and `others` give again what has moved or was only ever in
    memory. A `Run` carries its own.
    """
    stop_if_loading("report")
    record, given = record_of(run, "report"), Sources(strategy=strategy, data=data, others=others)
    if not isinstance(run, Run):
        return make_report(record.folder, given, member=member, out=out)
    if any(each is not None for each in (strategy, data, others)):
        raise InputError("A Run carries its own strategy, data and others. Leave them out.")
    path, solution = _checked(out), solution_of(run)
    with collecting() as notices:
        solution = solution if member is None else choose_member(solution, run.front, member)
        path = write_run_report(solution, record.folder, path)
    return Report(path, tuple(notices))


def make_report(
    folder: str | os.PathLike[str],
    given: Sources,
    *,
    objective: Objectives | None = None,
    member: int | None,
    out: str | os.PathLike[str] | None,
) -> Report:
    path = _checked(out)
    with collecting() as notices:
        solution = open_solution(folder, given, objective=objective, member=member, scoring=False)
        path = write_run_report(solution, Path(folder).expanduser(), path)
    return Report(path, tuple(notices))


def _checked(out: object) -> Path | None:
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a file, but it is {out!r}.")
    return check_report("out", os.fspath(out)) if out else None
