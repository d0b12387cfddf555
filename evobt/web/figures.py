"""The figures of a backtest or a run, and a strategy's genes, as JSON for the page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backtest.costs import Costs
from backtest.metrics import METRICS, format_metric
from backtest.result import Result
from backtest.tables import (
    LEGEND,
    WINDOWS,
    Figures,
    Table,
    exact_values,
    explain_combining,
    metric_table,
    parameter_table,
    side_by_side,
)
from evobt.api.inputs import Inputs
from evobt.config.settings import Settings
from evobt.reports.symbols import account_listing, apart_listing
from evobt.views.run import SEARCH_AGAIN, instrument_facts
from evobt.web.forms import digest
from evobt.web.wording import describe_reading, in_page_words
from features.genes.domain import Domain
from ohlcv.instrument_tables import Tables, describe_tables
from ohlcv.panel import traded_symbols
from ohlcv.support.notices import name_some
from ohlcv.timeframes import format_duration
from optimizer.discovery.template import EXITS
from optimizer.run import Split
from optimizer.storage.schema import RunRecord
from optimizer.summary import candidate_heading, comparison_tables, how_to_read

_HEADLINE = ("total_return", "sharpe", "max_drawdown", "trades", "buy_and_hold")
_ONE_ACCOUNT = "For one account, set Max positions on the Data screen."


def backtest_figures(whole: Result, symbol: str | None) -> dict[str, Any]:
    """Of several symbols apart, those of `symbol`, or with none of all together."""
    own = whole.symbols.get(symbol or "", whole)
    figures, notes = own.figures(), [_terms(own.costs, own.instruments)]
    columns, basket = {symbol or "Result": figures}, None
    if whole.combine:
        columns = {**(columns if symbol else {}), "All symbols": whole.figures()}
        notes.insert(0, f"{explain_combining(whole.combine)} {_ONE_ACCOUNT}")
        basket = apart_listing({name: [each.figures()] for name, each in whole.symbols.items()})
    bars = _together(len(whole.symbols), whole.combine) if basket and not symbol else own.source
    return {
        "title": f"{own.strategy} on {bars}, {_dates(figures)}",
        "headline": _headline(figures),
        "tables": [text_table(metric_table(columns, own.costs))],
        "notes": notes,
        "account": account_listing([figures]) if own.max_positions else None,
        "basket": basket,
    }


def run_figures(run: RunRecord, symbol: str | None, member: Split | None) -> dict[str, Any]:
    """From the run's record, so they need no code of its own. `member` is that member's replay."""
    whole = run.figures() | (member.to_dict() if member else {})
    own, tables, basket = whole, [_comparison(run, whole)], None
    last = "holdout" if run.holdout else "train"
    of = " of the account" if run.is_portfolio else ""
    if combine := run.symbols and run.settings.combine:
        each = {
            name: stored.figures() | (member.symbols[name].to_dict() if member else {})
            for name, stored in run.symbols.items()
        }
        basket = apart_listing({name: _windows(figures) for name, figures in each.items()})
        tables[0]["title"] = explain_combining(combine)
        of = f" of {symbol or _together(len(each), combine)}"
        if symbol is not None:
            own = each[symbol]
            tables.insert(0, _comparison(run, own))
    advice = how_to_read(held_out=bool(run.holdout), member=run.member)
    defaults = {name: gene.default for name, gene in run.rules.genes.items()}
    params = parameter_table({candidate_heading(run.member): run.params, "Default": defaults})
    return {
        "title": f"{WINDOWS[last]} bars{of}, {_dates(own[last])}",
        "headline": _headline(own[last]),
        "tables": tables,
        "account": account_listing(_windows(whole)) if run.is_portfolio else None,
        "basket": basket,
        "parameters": text_table(params),
        "notes": [
            advice if run.holdout or run.refit else in_page_words(f"{advice} {SEARCH_AGAIN}"),
            _terms(run.costs, run.settings.instruments),
        ],
    }


def _windows(figures: Mapping[str, Any]) -> list[Figures]:
    return [figures[window] for window in WINDOWS if figures[window]]


def _together(count: int, combine: str | None) -> str:
    return f"{count:,} symbols (the {combine} of them)"


def text_table(rows: Table, **more: object) -> dict[str, Any]:
    return {"rows": rows, "exact": exact_values(rows), **more}


def _terms(costs: Costs, instruments: Tables) -> str:
    traded = f" Traded as: {describe_tables(instruments)}." if instruments else ""
    return f"Costs: {costs.describe()}.{traded} {LEGEND}"


def describe_setup(folder: Path, inputs: Inputs, settings: Settings) -> dict[str, Any]:
    """What a backtest or a search would be of. `seen` is for the request that starts it."""
    return {
        "name": inputs.strategy.name,
        "facts": input_facts(inputs, settings.costs),
        "apart": len(inputs.symbols) > 1,
        "seen": digest(folder, inputs, settings),
    }


def input_facts(inputs: Inputs, costs: Costs) -> list[tuple[str, str]]:
    """Pairs of a label and its text."""
    traded, sources = traded_symbols(inputs.symbols), inputs.sources
    first, slots = next(iter(traded.values())), inputs.rules.max_positions
    how = "" if len(traded) == 1 else ", in one account" if slots else ", traded apart"
    of = f" of {sources.max_positions} slots" if how and sources.max_positions else ""
    limits = (("from", sources.start), ("to", sources.end))
    dates = "".join(f", {word} {day}" for word, day in limits if day)
    names = name_some([*traded]) if how else first.source
    read = {name: each.options for name, each in (*traded.items(), *first.others.items())}
    others = ", ".join(f"{name} from {other.source}" for name, other in first.others.items())
    facts = {
        "Bars": f"{format_duration(first.bar_length)} of {names}{how}{of}{dates}",
        "Second symbols": others,
        "Read with": reading_fact(read),
        "Costs": f"{costs.describe()}; capital {costs.capital:,.12g}",
        **instrument_facts(inputs.symbols),
    }
    return [(label, text) for label, text in facts.items() if text]


def reading_fact(options: Mapping[str, Mapping[str, object]]) -> str:
    """From each symbol's reading options. Those that all share are said once."""
    said = {name: describe_reading(each) for name, each in options.items()}
    if len(distinct := set(said.values())) == 1:
        return distinct.pop()
    return "; ".join(f"{text} ({name})" for name, text in said.items() if text)


def describe_gene(gene: Domain) -> dict[str, Any]:
    """Values are text, as --set takes them, so that the page rounds none."""
    unit = "whole number" if gene.whole else "number"
    if gene.bar_length:
        unit = f"bars of {format_duration(gene.bar_length)}"
    low, high, default = (str(gene.decode(each)) for each in (gene.low, gene.high, gene.default))
    return {
        "name": gene.name,
        "unit": "choice" if gene.options else unit,
        "bar_seconds": gene.bar_length and gene.bar_length / 10**9,
        "options": [str(option) for option in gene.options],
        "low": low,
        "high": high,
        "default": default,
        "range": f"pinned at {low}" if gene.size == 1 else gene.describe(),
    }


def _comparison(run: RunRecord, results: Mapping[str, Any]) -> dict[str, Any]:
    # A discovery's defaults mean nothing, unless they are the strategy that it improves.
    improves = not EXITS.keys() <= run.rules.genes.keys()
    baseline = "Defaults" if not run.strategies else "Original" if improves else None
    tables = comparison_tables(results, run.costs, run.member, baseline)
    groups = [[title, len(table[0]) - 1] for title, table in tables.items()]
    return text_table(side_by_side(list(tables.values())), groups=groups)


def _headline(figures: Figures) -> list[list[str]]:
    metrics = figures["metrics"]
    change = metrics["total_return"] or 0
    tones = {"total_return": "gain" if change > 0 else "loss" if change < 0 else ""}
    return [[METRICS[n].label, format_metric(n, metrics[n]), tones.get(n, "")] for n in _HEADLINE]


def _dates(figures: Figures) -> str:
    return f"{figures['from'][:10]} to {figures['to'][:10]}"
