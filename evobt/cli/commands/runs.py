"""`evobt runs`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from ohlcv.support.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

_Folders = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FOLDER | RUN RUN]",
        help="A folder of runs to list, or two runs to compare. Default: list runs.",
        show_default=False,
    ),
]
_SIDES = ("A", "B")
SEEN = "* These held-out bars had been seen before, so they are no longer a fresh test."


def runs(run: _Folders = None, as_json: options.Json = False) -> None:
    """List the stored runs, or compare two.

    The list gives each run's state, its scores on the training and the held-out bars, and its
    verdict. With two runs, it says what differs, and sets their winners side by side.
    """
    from pathlib import Path

    from evobt.cli.locating import locate_run, runs_folder
    from optimizer.storage.catalog import compare_runs, list_runs

    names = run or []
    if len(names) > 2:
        raise InputError(f"runs lists one folder or compares two runs, but it got {len(names)}.")
    with working():
        home, given = runs_folder(), [Path(locate_run(name)).expanduser() for name in names]
        if len(given) == 2:
            document = compare_runs(*given)
        elif given and not given[0].is_dir():
            raise InputError(f"{given[0]} is not a folder. Name one that holds runs.")
        else:
            home = given[0] if given else home
            document = {"folder": str(home), "runs": list_runs(home)}
    if as_json:
        print_json(document)
    else:
        print_lines(_comparison(document) if len(given) == 2 else _listing(document["runs"], home))


def _listing(listed: list[dict[str, Any]], home: Path) -> list[Text]:
    from pathlib import PurePath

    from evobt.api.hints import command_line
    from evobt.views.format import page, paragraph, table

    if not listed:
        return paragraph(f"There are no runs in {home}. To make one: {command_line('optimize')}")
    rows = [["Run", "State", "Strategy", "Data", "Objective", "Train", "Hold-out", "Verdict"]]
    notes = []
    for run in listed:
        data = ", ".join(PurePath(source).name for source in run["data"])
        scores = [
            format_score(run["objective"], run[key]) for key in ("train_score", "holdout_score")
        ]
        if run["holdout_warnings"]:
            scores[1] += "*"
        cells = [run["name"], run["state"], run["strategy"], data, run["objective"], *scores]
        rows.append([cell or "-" for cell in (*cells, format_verdicts(run))])
        if run["problem"]:
            notes += paragraph(run["problem"], bullet="- ")
        elif run["state"] == "interrupted":
            notes += paragraph(f"To go on: {command_line('resume', run['run'])}", bullet="- ")
        elif total := run["extending_to"]:
            notes += paragraph(
                f"The extension of {run['name']} to {total:,} generations is not finished, so its "
                f"result is the earlier one. To go on: {command_line('resume', run['run'])}",
                bullet="- ",
            )
    seen = paragraph(SEEN) if any(run["holdout_warnings"] for run in listed) else []
    return page(table(rows, left=True), seen, notes)


def _comparison(compared: Mapping[str, Any]) -> list[Text]:
    from evobt.views.format import facts, page, paragraph, table

    def side_by_side(title: str, pairs: Mapping[str, list[Any]], metrics: bool = False) -> Any:
        rows = [
            [
                name,
                *(format_score(name, each) if metrics else format_setting(each) for each in pair),
            ]
            for name, pair in pairs.items()
        ]
        return table([[title, *_SIDES], *rows], left=not metrics) if rows else []

    named = {
        side: f"{run['run']} ({format_verdicts(run) or 'not validated'})"
        for side, run in zip(_SIDES, compared["runs"], strict=True)
    }
    return page(
        facts(named, width=3),
        *(
            side_by_side(part.capitalize(), pairs) or paragraph(f"{part.capitalize()}: the same.")
            for part, pairs in compared["differences"].items()
        ),
        side_by_side("Parameters", compared["params"]),
        side_by_side("Training bars", compared["train"], metrics=True),
        side_by_side("Held-out bars", compared["holdout"], metrics=True),
        [line for caveat in compared["caveats"] for line in paragraph(caveat)],
    )


def format_score(name: str | None, value: float | None) -> str:
    from backtest.metrics import METRICS, format_metric
    from optimizer.storage.catalog import POOLED

    if value is None:
        return "-"
    metric = (name or "").removeprefix(POOLED)
    return format_metric(metric, value) if metric in METRICS else f"{value:.4g}"


def format_verdicts(run: Mapping[str, Any]) -> str:
    """The winner's, and then those of the front's other members."""
    members = (f"member {number}: {word}" for number, word in run["member_verdicts"].items())
    return ", ".join(filter(None, [run["verdict"], *members]))


def format_setting(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={format_setting(each)}" for name, each in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(format_setting, value)) or "-"
    return "-" if value is None else str(value)
