"""The figures of a backtest or a run, and a strategy's genes, as JSON for the page."""

from collections.abc import Mapping
from typing import Any

from backtest.costs import Costs
from backtest.metrics import METRICS, format_metric
from backtest.result import Result
from backtest.tables import (
    LEGEND,
    WINDOWS,
    Figures,
    explain_combining,
    metric_table,
    parameter_table,
    side_by_side,
)
from evobt.reports.symbols import account_listing
from evobt.views.run import SEARCH_AGAIN
from features.genes.domain import Domain
from ohlcv.instrument_tables import Tables, describe_tables
from ohlcv.timeframes import format_duration
from optimizer.run import Split, candidate_heading, comparison_tables, how_to_read
from optimizer.storage.schema import RunRecord

_HEADLINE = ("total_return", "sharpe", "max_drawdown", "trades", "buy_and_hold")
_ONE_ACCOUNT = "For one account, set Max positions on the Data screen."


def backtest_figures(whole: Result, symbol: str) -> dict[str, Any]:
    own = whole.symbols.get(symbol, whole)
    figures, notes = own.figures(), [_terms(own.costs, own.instruments)]
    columns = {"Result": figures}
    if whole.combine:
        columns = {symbol: figures, "All symbols": whole.figures()}
        notes.insert(0, f"{explain_combining(whole.combine)} {_ONE_ACCOUNT}")
    return {
        "title": f"{own.strategy} on {own.source}, {_dates(figures)}",
        "headline": _headline(figures),
        "tables": [{"rows": metric_table(columns, own.costs)}],
        "notes": notes,
        "account": account_listing([figures]) if own.max_positions else None,
    }


def run_figures(run: RunRecord, symbol: str | None, member: Split | None) -> dict[str, Any]:
    """From the run's record, so they need no code of its own. `member` is that member's replay."""
    whole = run.figures() | (member.to_dict() if member else {})
    own, tables = whole, [_comparison(run, whole)]
    if symbol is not None and run.settings.combine:
        own = run.symbols[symbol].figures() | (member.symbols[symbol].to_dict() if member else {})
        tables = [
            _comparison(run, own),
            {"title": explain_combining(run.settings.combine), **tables[0]},
        ]
    last = "holdout" if run.holdout else "train"
    advice = how_to_read(held_out=bool(run.holdout), member=run.member)
    of = " of the account" if run.is_portfolio else "" if symbol is None else f" of {symbol}"
    windows = [whole[window] for window in WINDOWS if whole[window]]
    defaults = {name: gene.default for name, gene in run.rules.genes.items()}
    return {
        "title": f"{WINDOWS[last]} bars{of}, {_dates(own[last])}",
        "headline": _headline(own[last]),
        "tables": tables,
        "account": account_listing(windows) if run.is_portfolio else None,
        "parameters": parameter_table(
            {candidate_heading(run.member): run.params, "Default": defaults}
        ),
        "notes": [
            advice if run.holdout else f"{advice} {SEARCH_AGAIN}",
            _terms(run.costs, run.settings.instruments),
        ],
    }


def _terms(costs: Costs, instruments: Tables) -> str:
    traded = f" Traded as: {describe_tables(instruments)}." if instruments else ""
    return f"Costs: {costs.describe()}.{traded} {LEGEND}"


def describe_gene(gene: Domain) -> dict[str, Any]:
    """Values are text, as --set takes them, so that the page rounds none."""
    unit = "whole number" if gene.whole else "number"
    if gene.bar_length:
        unit = f"bars of {format_duration(gene.bar_length)}"
    low, high, default = (str(gene.decode(each)) for each in (gene.low, gene.high, gene.default))
    return {
        "name": gene.name,
        "unit": "choice" if gene.options else unit,
        "timed": bool(gene.bar_length),
        "options": [str(option) for option in gene.options],
        "low": low,
        "high": high,
        "default": default,
        "range": f"pinned at {low}" if gene.size == 1 else gene.describe(),
    }


def _comparison(run: RunRecord, results: Mapping[str, Any]) -> dict[str, Any]:
    tables = comparison_tables(results, run.costs, run.member)
    groups = [[title, len(table[0]) - 1] for title, table in tables.items()]
    return {"groups": groups, "rows": side_by_side(list(tables.values()))}


def _headline(figures: Figures) -> list[list[str]]:
    metrics = figures["metrics"]
    change = metrics["total_return"] or 0
    tones = {"total_return": "gain" if change > 0 else "loss" if change < 0 else ""}
    return [[METRICS[n].label, format_metric(n, metrics[n]), tones.get(n, "")] for n in _HEADLINE]


def _dates(figures: Figures) -> str:
    return f"{figures['from'][:10]} to {figures['to'][:10]}"
