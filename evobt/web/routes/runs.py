"""The routes of the Runs screen."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Literal

from fastapi import APIRouter
from starlette.responses import Response

from backtest.metrics import METRICS
from evobt.api.repeat import repeat_command
from evobt.cli.commands.runs import SEEN, format_score, format_setting
from evobt.views.csv import csv_text
from evobt.web.responses import answering
from evobt.web.session import Space
from evobt.web.shown import Shown
from evobt.web.stored import folders, own_runs, run_folder
from ohlcv.support.errors import InputError
from optimizer.storage.catalog import POOLED, compare_runs
from optimizer.storage.reading import read_plan, read_run
from optimizer.storage.tables import read_best

router = APIRouter(prefix="/runs")


@router.get("")
@answering
def listing() -> object:
    runs = [_described(run) for run in own_runs()]
    legend = SEEN if any(run["holdout_warnings"] for run in runs) else None
    return {"folder": folders().runs_dir, "runs": runs, "legend": legend}


@router.get("/compare")
@answering
def compare(a: str, b: str) -> object:
    found = compare_runs(run_folder(a), run_folder(b))
    differing = {n: pair for part in found["differences"].values() for n, pair in part.items()}
    texts = {"What differs": differing, "Parameters": found["params"]}
    scores = {"Training bars": found["train"], "Held-out bars": found["holdout"]}
    tables = [
        {"title": title, "rows": [[n, *map(format_setting, pair)] for n, pair in pairs.items()]}
        for title, pairs in texts.items()
    ] + [
        {"title": title, "rows": [_score_row(name, pair) for name, pair in pairs.items()]}
        for title, pairs in scores.items()
    ]
    runs = [_described(run) for run in found["runs"]]
    return {"runs": runs, "tables": tables, "caveats": found["caveats"]}


@router.get("/download")
@answering
def download(
    run: str,
    file: Literal["best.json", "trades.csv", "report.html"],
    space: Space,
    member: int | None = None,
) -> object:
    shown = space.part(Shown)
    content: str | bytes
    if file == "trades.csv":
        content = csv_text(shown.windows(run, member), "trades")
    elif file == "report.html":
        content = shown.report(run, member).encode(errors="replace")
    else:
        content = read_best(read_run(run_folder(run)).folder)
    saved = {"Content-Disposition": f'attachment; filename="{file}"'}
    return Response(content, media_type="application/octet-stream", headers=saved)


def _described(run: Mapping[str, Any]) -> dict[str, Any]:
    repeat, mark = None, "*" if run["holdout_warnings"] else ""
    with suppress(InputError, OSError):  # which the run's `problem` tells
        read = read_run if run["state"] == "finished" else read_plan
        repeat = repeat_command(read(run_folder(run["name"])))
    return {
        **run,
        "data": ", ".join(PurePath(source).name for source in run["data"]),
        "train": format_score(run["objective"], run["train_score"]),
        "holdout": format_score(run["objective"], run["holdout_score"]) + mark,
        "repeat": repeat,
    }


def _score_row(name: str, pair: list[float | None]) -> list[str]:
    metric = name.removeprefix(POOLED)
    label = METRICS[metric].label if metric in METRICS else metric
    label += "" if metric == name else ", pooled"
    return [label, *(format_score(name, each) for each in pair)]
