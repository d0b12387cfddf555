"""The report of one backtest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from backtest.charts import Exhibit
from evobt.report import page, trading

_NO_VERDICT = (
    "A backtest cannot tell an edge from luck, and flatters parameters that were chosen with these "
    "bars in view. A verdict is on a run: optimize makes one, validate judges it, and report "
    "shows it."
)


def backtest_report(
    exhibits: Mapping[str, Exhibit],
    *,
    combine: str,
    command: str,
    notices: Sequence[str],
    reading: str = "",
) -> str:
    """`exhibits` are by symbol, and `reading` says how their figures are to be taken."""
    first = next(iter(exhibits.values()))
    body = [
        page.card(
            "No verdict", page.text(_NO_VERDICT), trading.simulated(exhibits), kind="judgement"
        ),
        trading.notices(notices),
        *trading.results(exhibits, trading.rivals_of(exhibits, "Strategy"), combine, reading),
        page.columns(trading.parameters(first, searched=False), trading.assumptions(exhibits, {})),
        page.card("The command that made this", page.command(command)),
    ]
    return page.document(trading.title_of(exhibits), "A backtest", body)
