"""The report of one backtest."""

from collections.abc import Sequence
from pathlib import Path

from backtest.analysis import Analysis
from backtest.result import Result
from backtest.tables import BUY_AND_HOLD
from evobt.api.replay import Replay
from evobt.reports.render import render, write_report
from evobt.views.run import ALTERED
from optimizer.plots import plot_data_of
from optimizer.run import Split
from optimizer.summary import how_to_read


def write_backtest_report(
    path: Path,
    outcome: Result | Split,
    analysis: Analysis,
    replay: Replay,
    *,
    command: str,
    notices: Sequence[str],
) -> None:
    """`command` repeats the backtest."""
    split, advice = outcome if isinstance(outcome, Split) else Split(outcome, None), ""
    if split is outcome:
        as_stored = how_to_read(held_out=bool(split.holdout), member=replay.member)
        advice = " ".join([as_stored if replay.faithful else ALTERED, *replay.holdout_warnings])
    plot_data = plot_data_of(replay.inputs.rules, replay.inputs.symbols, split)
    columns = {
        name: {"Strategy": own.results, BUY_AND_HOLD: own.benchmarks}
        for name, own in plot_data.items()
    }
    page = render(
        "backtest.html",
        plot_data,
        analysis,
        columns,
        combine=split.train.combine or "",
        advice=advice,
        search={},
        notices=notices,
        repeat=command,
    )
    write_report(page, path)
