"""The routes of the Result screen. They are about a stored run, or else a backtest."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends

from backtest.plots import (
    Chart,
    PlotData,
    Prices,
    contribution_chart,
    equity_chart,
    price_chart,
    symbols_chart,
)
from backtest.plots.contributions import contributions
from backtest.plots.equity import STRETCHES
from backtest.plots.positions import positions_chart
from backtest.plots.sections import report_sections
from backtest.plots.style import instants, stamps
from backtest.tables import WINDOWS, describe_exit, format_value
from evobt.api.repeat import repeat_command
from evobt.views.catalog import run_cells
from evobt.views.report import analysis_of, heatmap_choices, heatmap_section
from evobt.views.run import NOT_A_MARKET, rule_facts
from evobt.web.figures import backtest_figures, input_facts, reading_fact, run_figures
from evobt.web.forms import ReportForm
from evobt.web.paths import own_runs, run_folder, stored_run
from evobt.web.responses import json_route
from evobt.web.results import Selection, check_same_run, pick_symbol, version_of
from evobt.web.routes import export, monitor, validation
from evobt.web.session import CurrentSession
from evobt.web.wording import in_page_words
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from optimizer import options
from optimizer.pareto import RULE, Front, front_rows
from optimizer.plots import front_chart
from optimizer.results import combine_results
from optimizer.storage.catalog import describe_run
from optimizer.storage.holdout_reuse import stored_warnings
from optimizer.storage.schema import RunRecord
from optimizer.storage.tables import read_front
from optimizer.summary import describe_ending

router = APIRouter(prefix="/result", dependencies=[Depends(check_same_run)])
for tab in (validation, export, monitor):
    router.include_router(tab.router)

_COLUMNS = ("symbol", "side", "entry_price", "exit_price", "bars", "return", "profit")
_FILL_COLUMNS = ("kind", "price", "units", "fee")
_MARGIN = 40  # the fewest bars on each side of a trade that is looked at

Shown = Annotated[Selection, Depends()]


@router.get("/run")
@json_route
def summary(run: str | None = None, member: int | None = None) -> object:
    if run is None:
        run = next((each["name"] for each in own_runs() if each["state"] == "finished"), None)
        if run is None:
            return None
    folder = run_folder(run)
    listed = describe_run(folder)
    if listed and listed["problem"]:
        raise InputError(listed["problem"])
    if listed and listed["state"] != "finished":
        return {"run": run, "state": listed["state"], "lead": _lead(listed)}
    stored = stored_run(run, member)
    front = read_front(stored)
    cautions = [NOT_A_MARKET] if stored.bars.simulated else []
    seen = stored_warnings(stored)  # last, and so next to the figures
    notices = [text for text in stored.notices if "are simulated" not in text and text not in seen]
    return {
        "run": run,
        "member": stored.member,
        "state": "finished",
        "lead": listed and _lead(listed | ({"objective": ", ".join(front.aims)} if front else {})),
        "facts": _facts(stored),
        "discovery": bool(stored.strategies),
        "made": version_of(stored),
        "cautions": list(map(in_page_words, [*cautions, *notices, *seen])),
        "extending_to": listed and listed["extending_to"],
        "front": front and _front(front, stored.member or front.winner),
        "repeat": repeat_command(stored),
    }


@router.get("/figures")
@json_route
def figures(session: CurrentSession, shown: Shown) -> object:
    results, run, member, symbol = session.results, shown.run, shown.member, shown.symbol
    if run is None:
        result, _, inputs = results.backtest(shown.backtest)
        symbols = list(result.symbols)
        own = pick_symbol(symbols, symbol) if symbol and symbols else None
        params = ", ".join(
            f"{name} = {format_value(value)}" for name, value in result.params.items()
        )
        facts = [("Parameters", params or "none"), *input_facts(inputs, result.costs)]
        return backtest_figures(result, own) | {"symbols": symbols, "facts": facts}
    stored = stored_run(run, member)
    replay = results.replay(run, stored.member).split if stored.member else None
    symbols = list(stored.symbols)  # a portfolio has none, as its figures are the account's
    own = pick_symbol(symbols, symbol) if symbol and symbols else None
    found = run_figures(stored, own, replay) | {"symbols": symbols}
    if stored.strategies:  # a discovery's genes only number its conditions
        found["rule"] = stored.strategies[0].rule
        if stored.member:
            rules = results.replay(run, member).solution.study.rules
            found["rule"] = rule_facts(rules, stored.params).get("Rule")
    return found


@router.get("/charts")
@json_route
def charts(session: CurrentSession, shown: Shown) -> object:
    each, own = session.results.each_symbol(shown), session.results.plot_data(shown)
    for notice in session.results.replay(shown.run, shown.member).notices if shown.run else ():
        notify(notice)
    if own.is_portfolio:
        return {
            "equity": equity_chart(own),
            "positions": positions_chart(own.results) if len(own.trades) else None,
            "contributions": contribution_chart(own.results),
        }
    if shown.symbol or len(each) == 1:
        return {"equity": equity_chart(own)}
    windows = zip(*(data.results for data in each.values()), strict=True)
    pooled = [combine_results(dict(zip(each, results, strict=True)), "mean") for results in windows]
    curves = {name: data.results for name, data in each.items()}
    return {
        "equity": symbols_chart(curves, max(STRETCHES * 4 // len(each), 60)),
        "positions": positions_chart(pooled) if any(len(one.trades) for one in pooled) else None,
    }


@router.get("/trades")
@json_route
def trades(session: CurrentSession, shown: Shown) -> object:
    each, own = session.results.each_symbol(shown), session.results.plot_data(shown)
    return {
        "of": pick_symbol(each, shown.symbol) if len(each) > 1 else None,
        "price": _chart(*_prices(own, shown.symbol), None, None),
        "trades": _trades(own),
        "averaged": own.has_rungs,
        "members": own.members,
    }


@router.get("/price")
@json_route
def price(
    session: CurrentSession,
    shown: Shown,
    start: str | None = None,
    end: str | None = None,
    trade: int | None = None,
) -> object:
    """The candles of a range. A trade, by its number from 1, is picked out, and is the default."""
    plot_data = session.results.plot_data(shown)
    if trade is None:
        return _chart(*_prices(plot_data, shown.symbol), start, end)
    place = options.whole("trade", trade, 1, len(plot_data.trades)) - 1
    row = plot_data.trades.iloc[place]
    prices, symbol = _prices(plot_data, row.get("symbol"))
    figure = _chart(prices, symbol, *((start, end) if start else _around(prices, row)), place)
    fills = prices.fills[prices.fills["trade"] == place]
    listed = fills[list(_FILL_COLUMNS)].assign(time=instants(fills["time"]) // 10**6)
    return figure | {"fills": listed.to_dict("records")}


@router.post("/report")
@json_route
def report(form: ReportForm, session: CurrentSession, shown: Shown) -> object:
    """The standard report's sections, less the positions, which the summary has."""
    each, benchmark = session.results.each_symbol(shown), form.benchmark_bars(session.folder)
    analysis = analysis_of(each, benchmark, searched=shown.run is not None)
    if shown.symbol and analysis.symbols:
        analysis = analysis.symbols[pick_symbol(each, shown.symbol)]
    return [each.to_dict() for each in report_sections(analysis) if each.key != "positions"]


@router.get("/heatmap-choices")
@json_route
def choices_of_heatmap(session: CurrentSession, run: str, member: int | None = None) -> object:
    return heatmap_choices(session.results.replay(run, member).solution)


@router.get("/heatmap")
@json_route
def heatmap(
    session: CurrentSession, run: str, x: str, y: str, metric: str, member: int | None = None
) -> object:
    section = heatmap_section(session.results.replay(run, member).solution, x, y, metric)
    return section.to_dict() | {"notes": list(map(in_page_words, section.notes))}


def _chart(
    prices: Prices,
    symbol: str | None,
    start: str | None,
    end: str | None,
    chosen: int | None = None,
) -> Chart:
    """With the times beyond which there is nothing to pan or zoom to."""
    times, bar = prices.candles.times, prices.candles.bar_length
    bounds = stamps([times[0] - bar, times[prices.traded.last] + bar])
    return price_chart(prices, start, end, chosen=chosen) | {"symbol": symbol, "bounds": bounds}


def _facts(run: RunRecord) -> list[tuple[str, str]]:
    """What made it, beyond what its heading and its figures say."""
    read = {bars.source: bars.options for bars in run.traded}
    read |= {name: bars.options or {} for name, bars in run.traded[0].other_bars.items()}
    settings = run.settings
    ending = describe_ending(run.ended, settings.patience, settings.time_limit)
    facts = {
        "Refit of": run.refit and PurePath(run.refit.of).name,
        "Read with": reading_fact(read),
        "Ranges": "; ".join(f"{name}: {values}" for name, values in settings.genes.items()),
        "Early end": ending and ending.capitalize(),
    }
    return [(label, text) for label, text in facts.items() if text]


def _prices(plot_data: PlotData, wanted: str | None) -> tuple[Prices, str | None]:
    """With their name, if they are of a portfolio's symbol: by default the one that made most."""
    if not plot_data.is_portfolio:
        return plot_data.prices, None
    charted = set(plot_data.members)
    ranked = [name for name in contributions(plot_data.results).index if name in charted]
    symbol = pick_symbol(ranked, wanted)
    return plot_data.member(symbol), symbol


def _around(prices: Prices, trade: Any) -> tuple[str, str]:
    times = prices.candles.times
    first, last = np.searchsorted(times, [trade[f"{e}_time"].value for e in ("entry", "exit")])
    margin = max(_MARGIN, (last - first) // 2)
    since, until = times[np.clip([first - margin, last + margin], 0, len(times) - 1)]
    bar = prices.candles.bar_length  # so that the outermost candles show whole
    return format_instant(since - bar), format_instant(until + bar)


def _trades(plot_data: PlotData) -> dict[str, object]:
    """By column, with times in milliseconds."""
    trades = plot_data.trades
    columns: dict[str, object] = {n: trades[n].tolist() for n in _COLUMNS if n in trades}
    ends = trades[["reason", "stop_kind", "exit_name"]].to_dict("records")
    columns["reason"] = list(map(describe_exit, ends))
    if trades["entry_name"].notna().any():
        columns["entry_name"] = trades["entry_name"].tolist()
    for name in ("entry_time", "exit_time"):
        columns[name] = (instants(trades[name]) // 10**6).tolist()
    if plot_data.holdout:
        counts = [len(result.trades) for result in plot_data.results]
        columns["window"] = np.repeat(list(WINDOWS.values()), counts).tolist()
    return columns


def _lead(run: Mapping[str, Any]) -> str:
    data = run_cells(run)["data"]
    tried = f"{run['evaluations']:,} backtests, seed {run['seed']}"
    return f"{run['strategy']} on {data}, searched for {run['objective']}: {tried}"


def _front(front: Front, shown: int) -> dict[str, object]:
    headings, *rows = front_rows(front, len(front))
    members = [
        {"member": each.number, "values": [each.number, *each.scores, each.trades], "texts": texts}
        for each, texts in zip(front.members, rows, strict=True)
    ]
    figure = front_chart(front, member=shown)
    return {
        "figure": figure,
        "headings": headings,
        "members": members,
        "shown": shown,
        "rule": RULE,
    }
