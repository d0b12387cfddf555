"""`report`: a stored run as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backtest.analysis import Analysis, BenchmarkSpec
from evobt.api.inputs import Data, Sources, Symbols
from evobt.api.outputs import check_report
from evobt.api.runs import RunOrFolder, open_solution, record_of
from evobt.reports.run import write_run_report
from ohlcv.loader import DataSpec
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.heatmap import Heatmap, score_heatmap, searched_names
from optimizer.options import Objectives
from optimizer.study import Solution
from strategy.loader import StrategySpec, stop_if_loading


@dataclass(frozen=True)
class Report:
    path: Path
    notices: tuple[str, ...]
    analysis: Analysis = field(repr=False, kw_only=True)
    heatmaps: tuple[Heatmap, ...] = field(repr=False, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """What `evobt report --json` prints."""
        return {
            "report": str(self.path),
            "analysis": self.analysis.to_dict(),
            "heatmaps": [each.to_dict() for each in self.heatmaps],
            "notices": list(self.notices),
        }


def report(
    run: RunOrFolder,
    *,
    out: str | os.PathLike[str] | None = None,
    member: int | None = None,
    benchmark: BenchmarkSpec = None,
    heatmaps: Sequence[Sequence[str]] | None = None,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
) -> Report:
    """Write a stored run's report to `out`, or else into its folder.

    Each of `heatmaps` is `(x, y)` or `(x, y, metric)`. The default is the first two parameters.

    For a folder, `strategy`, `data`, `universe` and `others` give again what has moved or was only
    ever in memory. A `Run` carries its own.
    """
    stop_if_loading("report")
    given = Sources(strategy=strategy, data=data, universe=universe, others=others)
    return make_report(run, given, member=member, out=out, benchmark=benchmark, heatmaps=heatmaps)


def make_report(
    run: RunOrFolder,
    given: Sources,
    *,
    objective: Objectives | None = None,
    member: int | None,
    out: str | os.PathLike[str] | None,
    benchmark: BenchmarkSpec = None,
    heatmaps: Sequence[Sequence[str]] | None = None,
) -> Report:
    folder = record_of(run, "report").folder
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a file, but it is {out!r}.")
    path = check_report("out", os.fspath(out)) if out else None
    with collecting() as notices:
        solution = open_solution(run, given, objective=objective, member=member, scoring=False)
        maps = tuple(score_heatmap(solution, *each) for each in _wanted(heatmaps, solution))
        path, analysis = write_run_report(solution, folder, path, benchmark, maps)
    return Report(path, tuple(notices), analysis=analysis, heatmaps=maps)


def _wanted(heatmaps: Any, solution: Solution) -> list[Any]:
    if heatmaps is None:
        names = searched_names(solution)
        return [names[:2]] if names[1:] else []
    listed = heatmaps if isinstance(heatmaps, list | tuple) else [heatmaps]
    for each in listed:
        if not isinstance(each, list | tuple) or len(each) not in (2, 3):
            raise InputError(
                f"A heatmap takes two parameters and perhaps a metric, but it got {each!r}. "
                "Write it like --heatmap fast,slow, or in Python heatmaps=[('fast', 'slow')]."
            )
    return list(listed)
