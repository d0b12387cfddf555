"""The list of stored runs, and the comparison of two, for the terminal and the app."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.text import Text

from backtest.metrics import METRICS, format_metric
from evobt.api.hints import command_line
from evobt.views.terminal import facts, page, paragraph, printable, table
from ohlcv.support.notices import name_some
from ohlcv.symbols import short_name
from optimizer.storage.catalog import POOLED

SEEN = "* These out-of-sample bars had been seen before, so they are no longer a fresh test."

_SIDES = ("A", "B")
_BY_SYMBOL = ("source", "rows", "fingerprint")  # these may list hundreds of values


def run_cells(run: Mapping[str, Any]) -> dict[str, str]:
    """The data and the two scores of a run, as `list_runs` describes it."""
    mark = "*" if run["holdout_warnings"] else ""
    return {
        "data": name_some(list(map(short_name, run["data"]))),
        "train": _score(run["objective"], run["train_score"]),
        "holdout": _score(run["objective"], run["holdout_score"]) + mark,
    }


def setting_rows(pairs: Mapping[str, Sequence[object]]) -> list[list[str]]:
    return [
        [name, *map(_first_few if name in _BY_SYMBOL else _setting, pair)]
        for name, pair in pairs.items()
    ]


def score_tables(compared: Mapping[str, Any]) -> dict[str, list[list[str]]]:
    """The rows of two runs' metrics, by the window's title. `compare_runs` gives the argument."""
    return {
        title: [[_label(n), *(_score(n, v) for v in pair)] for n, pair in compared[window].items()]
        for title, window in (("In-sample bars", "train"), ("Out-of-sample bars", "holdout"))
    }


def runs_summary(runs: Sequence[Mapping[str, Any]], home: Path) -> list[Text]:
    if not runs:
        return paragraph(f"There are no runs in {home}. To make one: {command_line('optimize')}")
    rows = [
        ["Run", "State", "Strategy", "Data", "Objective", "In-sample", "Out-of-sample", "Verdict"]
    ]
    columns, notes = ("name", "state", "strategy", "data", "objective", "train", "holdout"), []
    for run in runs:
        cells = {**run, **run_cells(run)}
        rows.append([cell or "-" for cell in (*map(cells.get, columns), _verdicts(run))])
        go_on = printable(f"To go on: {command_line('resume', run['run'])}")  # never wrapped
        if run["problem"]:
            notes += paragraph(run["problem"], bullet="- ")
        elif run["state"] == "interrupted":
            notes.append(Text(f"- {go_on}"))
        elif total := run["extending_to"]:
            notes += paragraph(
                f"The extension of {run['name']} to {total:,} generations is not finished, so its "
                "result is the earlier one.",
                bullet="- ",
            )
            notes.append(Text(f"  {go_on}"))
    seen = paragraph(SEEN) if any(run["holdout_warnings"] for run in runs) else []
    return page(table(rows, left=True), seen, notes)


def comparison_summary(compared: Mapping[str, Any]) -> list[Text]:
    def titled(title: str, rows: list[list[str]], *, left: bool = True) -> list[Text]:
        return table([[title, *_SIDES], *rows], left=left) if rows else []

    named = {
        side: f"{run['run']} ({_verdicts(run) or 'not validated'})"
        for side, run in zip(_SIDES, compared["runs"], strict=True)
    }
    differences = {part.capitalize(): pairs for part, pairs in compared["differences"].items()}
    return page(
        facts(named, width=3),
        *(
            titled(part, setting_rows(pairs)) or paragraph(f"{part}: the same.")
            for part, pairs in differences.items()
        ),
        titled("Parameters", setting_rows(compared["params"])),
        *(titled(title, rows, left=False) for title, rows in score_tables(compared).items()),
        [line for caveat in compared["caveats"] for line in paragraph(caveat)],
    )


def _label(name: str) -> str:
    metric = name.removeprefix(POOLED)
    label = METRICS[metric].label if metric in METRICS else metric
    return label if metric == name else f"{label}, pooled"


def _score(name: str | None, value: float | None) -> str:
    if value is None:
        return "-"
    metric = (name or "").removeprefix(POOLED)
    return format_metric(metric, value) if metric in METRICS else f"{value:.4g}"


def _verdicts(run: Mapping[str, Any]) -> str:
    """The winner's, and then those of the front's other members."""
    members = (f"member {number}: {word}" for number, word in run["member_verdicts"].items())
    inherited = run["inherited_verdict"] and f"{run['inherited_verdict']} (inherited)"
    broken = run["broken_at"] and f"broken since {run['broken_at'][:10]}"
    return ", ".join(filter(None, [run["verdict"], inherited, broken, *members]))


def _first_few(value: object) -> str:
    return name_some(list(map(_setting, value))) if isinstance(value, list) else _setting(value)


def _setting(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={_setting(each)}" for name, each in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(_setting, value)) or "-"
    return "-" if value is None else str(value)
