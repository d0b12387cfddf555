"""A run as a notebook shows it, the held-out figures first, and a validation, its verdict first."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from backtest.metrics import shown_metrics
from backtest.plots import as_figure
from backtest.plots.notebook import (
    block,
    describe_window,
    footnotes,
    heading,
    metric_table,
    paragraph,
    parameter_table,
    plot_windows,
    table,
)
from backtest.result import Result
from optimizer.pareto import RULE, Front, front_rows
from optimizer.plots import front_chart
from optimizer.run import Run, Split, early_end, holdout_warnings, how_to_read
from optimizer.validation.summary import LEGEND, sections_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from optimizer.validation.validate import Validation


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
    search += f", {early_end(run)}" if early_end(run) else ""
    seen = holdout_warnings(run.notices)
    return block(
        heading(run.train),
        paragraph(" ".join([how_to_read(held_out=bool(run.holdout)), *seen])),
        *(
            metric_table(f"{title}: {describe_window(columns['Winner'])}", columns, names)
            for title, columns in windows.items()
            if columns
        ),
        parameter_table({"Winner": run.train, "Default": run.defaults.train}),
        paragraph(f"{search}." if run.folder is None else f"{search}, stored in {run.folder}."),
        footnotes(run.train, [text for text in run.notices if text not in seen]),
    )


def front_html(front: Front) -> str:
    headings, *rows = front_rows(front, 25)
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
    return plot_windows(_windows(Split(run.train, run.holdout)), _windows(run.buy_and_hold))


def plot_front(front: Front, x: int, y: int) -> Figure:
    return as_figure(front_chart(front, x, y), "The front, on the training bars")


def _windows(split: Split) -> list[Result]:
    return [split.train] if split.holdout is None else [split.train, split.holdout]
