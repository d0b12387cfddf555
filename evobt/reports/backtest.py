"""The report of one backtest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from backtest.plots import PlotData
from evobt.reports import render, trading

_NO_VERDICT = (
    "A backtest cannot tell an edge from luck, and flatters parameters that were chosen with these "
    "bars in view. A verdict is on a run: optimize makes one, validate judges it, and report "
    "shows it."
)


def backtest_report(
    exhibits: Mapping[str, PlotData],
    *,
    combine: str,
    command: str,
    notices: Sequence[str],
    reading: str = "",
) -> str:
    """`exhibits` are by symbol, and `reading` says how their figures are to be taken."""
    first = next(iter(exhibits.values()))
    body = [
        render.card(
            "No verdict", render.text(_NO_VERDICT), trading.simulated(exhibits), kind="judgement"
        ),
        trading.notices(notices),
        *trading.results(exhibits, trading.rivals_of(exhibits, "Strategy"), combine, reading),
        render.columns(
            trading.parameters(first, searched=False), trading.assumptions(exhibits, {})
        ),
        render.card("The command that made this", render.command(command)),
    ]
    return render.document(trading.title_of(exhibits), "A backtest", body)
