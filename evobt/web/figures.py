"""The figures of a backtest or a run as tables of text, in the command line's formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from backtest.metrics import METRICS, format_metric, shown_metrics
from backtest.plots.notebook import LEGEND
from backtest.result import Result
from evobt.views.run import SEARCH_AGAIN
from optimizer.results import Figures, explain_combining, metric_rows
from optimizer.run import how_to_read
from optimizer.storage.reading import StoredRun

WINDOWS = {"train": "Training", "holdout": "Held-out"}
_HEADLINE = ("total_return", "sharpe", "max_drawdown", "trades", "buy_and_hold")


def backtest_figures(whole: Result, symbol: str) -> dict[str, Any]:
    own = whole.symbols.get(symbol, whole)
    columns = {symbol if whole.symbols else "Result": own} | (
        {"All symbols": whole} if whole.symbols else {}
    )
    rows = _rows([(n, each.figures()) for n, each in columns.items()], shown_metrics(own.costs))
    return {
        "title": f"{own.strategy} on {own.source}, {_span(own.figures())}",
        "headline": _headline(own.figures()),
        "tables": [{"rows": rows}],
        "notes": [*_combined(whole.combine), f"Costs: {own.costs.describe()}. {LEGEND}"],
    }


def run_figures(run: StoredRun, symbol: str, member: Mapping[str, Result] | None) -> dict[str, Any]:
    """From the run's record, so they need no code of its own. `member` is a replay, by window."""
    record = run.record["symbols"][symbol] if run.symbols else run.record
    own = {w: r.symbols.get(symbol, r).figures() for w, r in member.items()} if member else record
    tables = [_rivals(run, own, record)]
    if run.symbols:
        whole = {w: r.figures() for w, r in member.items()} if member else run.record
        tables.append({"title": _combined(run.combine)[0], **_rivals(run, whole, run.record)})
    last = "holdout" if run.holdout else "train"
    reading = how_to_read(held_out=bool(run.holdout), member=run.member)
    genes = run.record["strategy"]["genes"]
    values = [[name, str(value), str(genes[name]["default"])] for name, value in run.params.items()]
    return {
        "title": f"{WINDOWS[last]} bars{f' of {symbol}' * bool(run.symbols)}, {_span(own[last])}",
        "headline": _headline(own[last]),
        "tables": tables,
        "parameters": [["", _name(run), "Default"], *values],
        "notes": [
            reading if run.holdout else f"{reading} {SEARCH_AGAIN}",
            f"Costs: {run.costs.describe()}. {LEGEND}",
        ],
    }


def _rivals(run: StoredRun, own: Mapping[str, Figures], record: Figures) -> dict[str, Any]:
    rivals = {_name(run): own, "Defaults": record["defaults"], "Buy&hold": record["buy_and_hold"]}
    windows = [window for window in WINDOWS if record[window]]
    columns = [(name, each[window]) for window in windows for name, each in rivals.items()]
    names = [name for name in shown_metrics(run.costs) if name != "buy_and_hold"]
    return {"groups": [[WINDOWS[w], len(rivals)] for w in windows], "rows": _rows(columns, names)}


def _rows(columns: Sequence[tuple[str, Figures]], names: Sequence[str]) -> list[list[str]]:
    rows = metric_rows([figures for _, figures in columns], names)
    return [["", *(heading for heading, _ in columns)], *rows]


def _headline(figures: Figures) -> list[list[str]]:
    metrics = figures["metrics"]
    change = metrics["total_return"] or 0
    tones = {"total_return": "gain" if change > 0 else "loss" if change < 0 else ""}
    return [[METRICS[n].label, format_metric(n, metrics[n]), tones.get(n, "")] for n in _HEADLINE]


def _combined(combine: str | None) -> list[str]:
    return [explain_combining(combine)] if combine else []


def _name(run: StoredRun) -> str:
    return f"Member {run.member}" if run.member else "Winner"


def _span(figures: Figures) -> str:
    return f"{figures['from'][:10]} to {figures['to'][:10]}"
