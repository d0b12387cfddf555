"""The report of one backtest."""

from collections.abc import Sequence
from pathlib import Path

from backtest.plots import PlotData
from backtest.result import Result
from backtest.tables import BUY_AND_HOLD
from evobt.api.replay import Replay
from evobt.reports.render import render, write_report
from evobt.views.run import ALTERED
from optimizer.run import Split, how_to_read


def write_backtest_report(
    path: Path, outcome: Result | Split, replay: Replay, *, command: str, notices: Sequence[str]
) -> None:
    """`command` repeats the backtest."""
    rules, symbols = replay.inputs.rules, replay.inputs.symbols
    split, advice = outcome if isinstance(outcome, Split) else Split(outcome, None), ""
    if split is outcome:
        as_stored = how_to_read(held_out=bool(split.holdout), member=replay.member)
        advice = " ".join([as_stored if replay.faithful else ALTERED, *replay.holdout_warnings])
    individual, plot_data, columns = rules.encode(split.train.params), {}, {}
    for name, candles in symbols.items():
        own = split.symbols.get(name, split)
        data = plot_data[name] = PlotData(rules, candles, individual, own.train, own.holdout)
        columns[name] = {"Strategy": data.results, BUY_AND_HOLD: data.benchmarks}
    page = render(
        "backtest.html",
        plot_data,
        columns,
        combine=split.train.combine or "",
        advice=advice,
        search={},
        notices=notices,
        repeat=command,
    )
    write_report(page, path)
