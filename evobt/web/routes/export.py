"""A result as code: the files of a discovery, and an export to another tool."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends

from backtest.metrics import format_metric
from evobt.api.export import make_export
from evobt.web.paths import checked_run, run_sources, stored_run
from evobt.web.responses import json_route
from evobt.web.results import Selection
from evobt.web.session import CurrentSession

router = APIRouter()

_FIGURES = ("sharpe", "total_return", "max_drawdown", "trades")  # of a discovered strategy


@router.get("/discovered")
@json_route
def discovered(run: str, session: CurrentSession) -> object:
    """The strategies that a discovery wrote, the winner first. None of them is run."""
    record, found = stored_run(run), []
    for each in record.strategies:
        if (path := (record.folder / each.file).resolve()).is_file():
            near = path.is_relative_to(session.folder)
            found.append(
                {
                    "rule": each.rule,
                    "file": each.file,
                    "code": path.read_text("utf-8", "replace"),
                    "figures": [format_metric(key, each.metrics.get(key)) for key in _FIGURES],
                    "strategy": path.relative_to(session.folder).as_posix() if near else None,
                }
            )
    return found


@router.get("/export")
@json_route
def export(
    to: Literal["freqtrade", "pine"],
    session: CurrentSession,
    shown: Annotated[Selection, Depends()],
) -> object:
    """The files go to the page, and none is written here."""
    if shown.run is None:
        result, _, inputs = session.results.backtest(shown.backtest)
        given = replace(inputs.sources, strategy=inputs.strategy)  # as it was then
        made = make_export(to, given, result.costs, run=None, overrides=result.params, out=None)
    else:
        run = checked_run(session.folder, shown.run, "export", shown.member)
        made = make_export(to, run_sources(), run.costs, run=run, overrides={}, out=None)
    return {"files": made.files, "differences": made.differences, "verdict": made.verdict}
