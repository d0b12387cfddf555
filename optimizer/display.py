"""A run as a notebook shows it, the held-out figures first, and a validation, its verdict first."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from backtest.charts import equity_chart, plain_text
from backtest.display import (
    block,
    describe_window,
    footnotes,
    heading,
    metric_table,
    paragraph,
    parameter_table,
    table,
)
from backtest.metrics import METRICS, shown_metrics
from backtest.result import Result
from optimizer.front import RULE, Front
from optimizer.run import Run, Split
from optimizer.validation.sections import LEGEND, sections_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from optimizer.validation.validation import Validation

_ONLY_HELD_OUT = (
    "Only the held-out figures count. The winner was picked for doing well on the training bars, "
    "so it looks good there even with no edge."
)
_NO_HOLDOUT = (
    "No bars were held out, so nothing here is evidence of an edge: the winner was picked for "
    "doing well on these very bars."
)


def run_html(run: Run) -> str:
    rivals = {
        "Winner": Split(run.train, run.holdout),
        "Defaults": run.defaults,
        "Buy-and-hold": run.buy_and_hold,
    }
    windows = {
        "Held-out": {name: split.holdout for name, split in rivals.items() if split.holdout},
        "Training": {name: split.train for name, split in rivals.items()},
    }
    names = shown_metrics(run.train.costs)
    names.remove("buy_and_hold")  # it has a column here
    search = f"{run.evaluations:,} backtests in {len(run.history):,} generations, seed {run.seed}"
    search += f", {run.early_end}" if run.early_end else ""
    return block(
        heading(run.train),
        paragraph(_NO_HOLDOUT if run.holdout is None else _ONLY_HELD_OUT),
        *(
            metric_table(f"{title}: {describe_window(columns['Winner'])}", columns, names)
            for title, columns in windows.items()
            if columns
        ),
        parameter_table({"Winner": run.train, "Default": run.defaults.train}),
        paragraph(f"{search}." if run.folder is None else f"{search}, stored in {run.folder}."),
        footnotes(run.train, run.notices),
    )


def front_html(front: Front) -> str:
    headings, *rows = front.rows(25)
    title = f"The front on the training bars: {len(rows):,} of its {len(front):,} members"
    return block(table(title, headings, rows), paragraph(RULE))


def validation_html(validation: Validation) -> str:
    parts = [
        f"<h3>Verdict: {escape(validation.verdict)}</h3>",
        paragraph(" ".join(validation.reasons)),
        *(paragraph(f"Warning: {text}") for text in validation.warnings),
    ]
    for title, text, tables in sections_of(validation):
        parts += [f"<h4>{escape(title)}</h4>", paragraph(text)]
        parts += [table("", headings, rows) for headings, *rows in tables]
    notes = (paragraph(f"Note: {text}") for text in validation.notices)
    return block(*parts, paragraph(LEGEND), *notes)


def plot_run(run: Run) -> Figure:
    return equity_chart(
        _windows(Split(run.train, run.holdout)),
        benchmarks=_windows(run.buy_and_hold),
        holdout=run.holdout,
    )


def plot_front(front: Front, x: int, y: int) -> Figure:
    """`x` and `y` are places among the aims. Each point's `customdata` is its member's number."""
    from plotly.graph_objects import Figure

    def axis(aim: str) -> dict[str, object]:
        metric = METRICS.get(aim)
        label = metric.label if metric else plain_text(aim)
        better = "lower" if metric and metric.better < 0 else "higher"
        form = ".2%" if metric and metric.unit == "fraction" else ",.4~g"
        return {"title": {"text": f"{label} ({better} is better)"}, "tickformat": form}

    kinds = (
        ("Member", front.members, {"color": "#0072b2", "size": 8}),
        (
            "Winner",
            [front.member(front.winner)],
            {"color": "#d55e00", "size": 16, "symbol": "star"},
        ),
    )
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": [member.scores[x] for member in members],
            "y": [member.scores[y] for member in members],
            "customdata": [member.number for member in members],
            "text": [
                "<br>".join(plain_text(f"{gene} = {value}") for gene, value in m.params.items())
                for m in members
            ],
            "marker": marker,
            "hovertemplate": "Member %{customdata}: %{y}, %{x}<br>%{text}<extra></extra>",
        }
        for name, members, marker in kinds
    ]
    layout = {"xaxis": axis(front.aims[x]), "yaxis": axis(front.aims[y]), "height": 480}
    title = {"text": "The front, on the training bars"}
    return Figure(traces, {"template": "plotly_white", "title": title, **layout})


def _windows(split: Split) -> list[Result]:
    return [split.train] if split.holdout is None else [split.train, split.holdout]
