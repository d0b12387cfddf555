"""The routes of the Runs screen."""

from collections.abc import Mapping
from contextlib import suppress
from textwrap import shorten
from typing import Any, Literal

from fastapi import APIRouter, Depends
from starlette.responses import Response

from backtest.tables import format_value
from evobt.api.repeat import repeat_command
from evobt.reports.choices import kept_choices
from evobt.reports.run import report_path, run_report
from evobt.views.catalog import SEEN, run_cells, score_tables, setting_rows
from evobt.views.csv import csv_text
from evobt.web.figures import text_table
from evobt.web.forms import Form, ReportForm
from evobt.web.paths import folders, own_runs, run_folder, stored_run
from evobt.web.responses import json_route
from evobt.web.results import check_same_run
from evobt.web.session import CurrentSession, Session
from ohlcv.support.errors import InputError
from optimizer.heatmap import score_heatmap
from optimizer.storage.catalog import compare_runs
from optimizer.storage.schema import RunRecord, read_plan, read_run
from optimizer.storage.tables import read_best

router = APIRouter(prefix="/runs")

# A digest tells a reader no more than that two things differ.
_DIGESTS = {"fingerprint": "the bars", "rules": "the rules", "constraints": "the constraints"}
_LONGEST = 300  # characters of a cell


class HeatmapForm(Form):
    x: str
    y: str
    metric: str


class DownloadForm(ReportForm):
    """What the page shows. What it leaves out is as in the report in the run's folder."""

    heatmap: HeatmapForm | None = None


@router.get("")
@json_route
def listing() -> object:
    runs = [_described(run) for run in own_runs()]
    legend = SEEN if any(run["holdout_warnings"] for run in runs) else None
    return {"folder": folders().runs_dir, "runs": runs, "legend": legend}


@router.get("/compare")
@json_route
def compare(a: str, b: str) -> object:
    found = compare_runs(run_folder(a), run_folder(b))
    winners = [_winner(stored_run(name)) for name in (a, b)]
    params = [
        [name, *(format_value(each.get(name, "-")) for each in winners)]
        for name in winners[0] | winners[1]
    ]
    titled = score_tables(found) | {"Parameters": params, "What differs": _differences(found)}
    tables = [text_table([["", "A", "B"], *rows], title=title) for title, rows in titled.items()]
    runs = [_described(run) for run in found["runs"]]
    return {"runs": runs, "tables": tables, "caveats": found["caveats"]}


@router.post("/download", dependencies=[Depends(check_same_run)])
@json_route
def download(
    form: DownloadForm,
    run: str,
    file: Literal["best.json", "trades.csv", "report.html"],
    session: CurrentSession,
    member: int | None = None,
) -> object:
    content: str | bytes
    if file == "trades.csv":
        content = csv_text(session.results.replay(run, member).split, "trades")
    elif file == "report.html":
        content = _report(form, session, run, member)
    else:
        content = read_best(stored_run(run).folder)
    saved = {"Content-Disposition": f'attachment; filename="{file}"'}
    return Response(content, media_type="application/octet-stream", headers=saved)


def _report(form: DownloadForm, session: Session, run: str, member: int | None) -> bytes:
    """Made afresh, so that it has the verdict as it stands."""
    solution, folder = session.results.replay(run, member).solution, run_folder(run)
    kept, wanted = kept_choices(report_path(folder, solution.member).parent)
    if form.heatmap:
        wanted = [[form.heatmap.x, form.heatmap.y, form.heatmap.metric]]
    chosen = "benchmark" in form.model_fields_set  # if only as buy-and-hold
    benchmark = form.benchmark_bars(session.folder) if chosen else kept
    heatmaps = [score_heatmap(solution, x, y, metric) for x, y, metric in wanted]
    return run_report(solution, folder, benchmark, heatmaps)


def _winner(run: RunRecord) -> dict[str, object]:
    """A discovery's genes only number its conditions."""
    return {"rule": run.strategies[0].rule} if run.strategies else dict(run.params)


def _differences(found: Mapping[str, Any]) -> list[list[str]]:
    """Less the genes that only one run has, which the parameters show."""
    pairs = {n: pair for part in found["differences"].values() for n, pair in part.items()}
    kept = {n: pair for n, pair in pairs.items() if not (n.startswith("gene ") and None in pair)}
    rows = setting_rows({name: pair for name, pair in kept.items() if name not in _DIGESTS})
    rows = [[shorten(cell, _LONGEST, placeholder=" …") for cell in row] for row in rows]
    return rows + [[said, "", "differ"] for name, said in _DIGESTS.items() if name in kept]


def _described(run: Mapping[str, Any]) -> dict[str, Any]:
    repeat = None
    with suppress(InputError, OSError):  # which the run's `problem` tells
        read = read_run if run["state"] == "finished" else read_plan
        repeat = repeat_command(read(run_folder(run["name"])))
    return {**run, **run_cells(run), "repeat": repeat}
