"""The routes of the Runs screen."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter
from starlette.responses import Response

from evobt.api.repeat import repeat_command
from evobt.reports.run import run_report
from evobt.views.catalog import SEEN, run_cells, score_tables, setting_rows
from evobt.views.csv import csv_text
from evobt.web.paths import folders, own_runs, run_folder
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from ohlcv.support.errors import InputError
from optimizer.storage.catalog import compare_runs
from optimizer.storage.schema import read_plan, read_run
from optimizer.storage.tables import read_best

router = APIRouter(prefix="/runs")

_DIGESTS = {"fingerprint": "the bars", "rules": "the rules"}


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
    differing = {n: pair for part in found["differences"].values() for n, pair in part.items()}
    for name, said in _DIGESTS.items():  # which tell a reader only that they differ
        if differing.pop(name, None):
            differing[said] = ["", "differ"]
    titled = {"Parameters": setting_rows(found["params"]), "What differs": setting_rows(differing)}
    tables = [
        {"title": title, "rows": rows} for title, rows in (score_tables(found) | titled).items()
    ]
    runs = [_described(run) for run in found["runs"]]
    return {"runs": runs, "tables": tables, "caveats": found["caveats"]}


@router.get("/download")
@json_route
def download(
    run: str,
    file: Literal["best.json", "trades.csv", "report.html"],
    session: CurrentSession,
    member: int | None = None,
) -> object:
    content: str | bytes
    if file == "trades.csv":
        content = csv_text(session.results.replay(run, member).split, "trades")
    elif file == "report.html":  # made afresh, so that it has the verdict as it stands
        solution = session.results.replay(run, member).solution
        content = run_report(solution, run_folder(run)).encode(errors="replace")
    else:
        content = read_best(read_run(run_folder(run)).folder)
    saved = {"Content-Disposition": f'attachment; filename="{file}"'}
    return Response(content, media_type="application/octet-stream", headers=saved)


def _described(run: Mapping[str, Any]) -> dict[str, Any]:
    repeat = None
    with suppress(InputError, OSError):  # which the run's `problem` tells
        read = read_run if run["state"] == "finished" else read_plan
        repeat = repeat_command(read(run_folder(run["name"])))
    return {**run, **run_cells(run), "repeat": repeat}
