"""What `evobt monitor` and `evobt refit` print, and their tables for any medium."""

from collections.abc import Mapping
from pathlib import Path

from rich.text import Text

from backtest.metrics import format_metric
from backtest.tables import Table, describe_window, format_value, metric_table
from evobt.api.hints import command_line
from evobt.api.monitor import Monitor
from evobt.api.refit import Handover, Refit
from evobt.views.format import format_count
from evobt.views.run import NOT_A_MARKET
from evobt.views.signal import NO_ORDERS, signal_blocks
from evobt.views.terminal import facts, page, paragraph, table
from optimizer.monitoring.status import LEGEND, figure_table
from optimizer.validation.schedule import describe_schedule

IN_SAMPLE = (
    "The new winner was picked on these very bars, so its lead is no evidence. The verdict is on "
    "the method, and monitor follows each winner in turn."
)
_COLOURS = {"on track": "green", "broken": "red", "too early to say": "yellow"}


def monitor_summary(found: Monitor, report: Path | None) -> list[Text]:
    return page(
        [Text.assemble(("Status: ", "bold"), (found.status, f"bold {_COLOURS[found.status]}"))],
        [line for reason in found.reasons for line in paragraph(reason, bullet="- ")],
        [*table(figure_table(found)), *paragraph(LEGEND, "dim")] if found.days else [],
        table(symbol_table(found)) if found.symbols and found.days else [],
        paragraph(NOT_A_MARKET, "yellow") if found.simulated else [],
        facts(monitor_facts(found) | ({"Chart": str(report)} if report else {})),
    )


def monitor_facts(found: Monitor) -> dict[str, str]:
    which = f"member {found.member} of the front" if found.member else "the winner"
    before = found.winners - 1
    earlier = f", after {format_count(before, 'earlier winner')}" if before else ""
    return {
        "Strategy": f"{found.strategy}, {which} in {found.run}{earlier}",
        **({"Rule": found.rule} if found.rule else {}),
        "Data": found.source,
        "Since": f"{found.start}, for {found.days:,.1f} days to {found.last_bar}",
    }


def symbol_table(found: Monitor) -> Table:
    """Of symbols that are traded apart. The status is that of all, in equal parts."""
    rows = [
        [name, format_metric("total_return", own["total_return"]), f"{own['trades']:,}"]
        for name, own in found.symbols.items()
    ]
    return [["Symbol", "Return", "Trades"], *rows]


def refit_summary(found: Refit, files: Mapping[str, Path]) -> list[Text]:
    folder, orders = str(found.run.folder), signal_blocks(found.signal)
    orders[0].pop("Strategy")
    stored = {"Run": folder, **{kind.capitalize(): str(path) for kind, path in files.items()}}
    stored["Monitor"] = command_line("monitor", folder)
    return page(
        facts(refit_facts(found)),
        table(change_table(found), left=True) if found.before.params else [],
        [*table(comparison_table(found)), *paragraph(IN_SAMPLE, "dim")],
        [Text("Positions", "bold underline")]
        + [line for text in describe_positions(found) for line in paragraph(text, bullet="- ")],
        [Text("The new winner's replay", "bold underline")],
        *(facts(block, width=len("Next open  ")) for block in orders),
        paragraph(NO_ORDERS, "dim"),
        facts(stored),
    )


def refit_facts(found: Refit) -> dict[str, str]:
    trained = found.run.train
    return {
        "Refit": f"of {found.previous}, with {format_count(found.new_bars, 'new bar')}",
        "Strategy": f"{trained.strategy} on {trained.source}, seed {found.run.seed}",
        "In-sample": describe_window(trained),
        **({"Schedule": describe_schedule(found.train, found.step)} if found.step else {}),
        "Verdict": f"{found.verdict}, on the method" if found.verdict else "none yet",
    }


def change_table(found: Refit) -> Table:
    """The parameters, or a discovery's two rules in words."""
    if rule := found.signal.rule:
        old, new = found.changes.get("rule", (rule, "the same"))
        return [["Winner", "Rule"], ["Old", str(old)], ["New", str(new)]]
    rows = [
        [
            name,
            format_value(old),
            format_value(found.params[name]) if name in found.changes else "the same",
        ]
        for name, old in found.before.params.items()
    ]
    return [["Parameter", "Old", "New"], *rows]


def comparison_table(found: Refit) -> Table:
    """Both winners on the new training bars."""
    columns = {"Old winner": found.before.figures(), "New winner": found.run.train.figures()}
    return metric_table(columns, found.before.costs)


def describe_positions(found: Refit) -> list[str]:
    said = [_handover(name, each) for name, each in found.positions.items()]
    return said or ["No position is open, so there is none to hand over."]


def _handover(symbol: str, own: Handover) -> str:
    held, wanted = own.held, own.wanted
    if held is None:
        assert wanted
        return (
            f"{symbol}: stay flat, and wait for the next entry. The new winner would have been "
            f"{wanted.side} since {wanted.entry_time}, as signal shows until that trade ends."
        )
    position = f"the {held.side} of {held.entry_time}"
    if own.action == "close":
        return f"{symbol}: close {position}, which the new winner would not hold."
    stop, target = ("none" if x is None else f"{x:.8g}" for x in (own.stop, own.target))
    return (
        f"{symbol}: keep {position}, since the new winner holds that side too. Its stop becomes "
        f"{stop}, and its target {target}."
    )
