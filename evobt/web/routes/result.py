"""The routes of the Result screen. With no `run`, they are about the latest backtest."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends

from backtest.plots import (
    Chart,
    PlotData,
    Prices,
    contribution_chart,
    equity_chart,
    monthly_chart,
    price_chart,
)
from backtest.plots.contributions import contributions
from backtest.plots.style import instants
from backtest.tables import WINDOWS, describe_exit
from evobt.api.repeat import repeat_command
from evobt.views.catalog import run_cells
from evobt.views.run import NOT_A_MARKET
from evobt.web.figures import backtest_figures, run_figures
from evobt.web.paths import own_runs, run_folder
from evobt.web.responses import json_route
from evobt.web.results import Selection, pick_symbol
from evobt.web.routes import validation
from evobt.web.session import CurrentSession
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from optimizer import options
from optimizer.pareto import RULE, Front, front_rows
from optimizer.plots import front_chart
from optimizer.storage.catalog import describe_run
from optimizer.storage.holdout_reuse import stored_warnings
from optimizer.storage.schema import read_run
from optimizer.storage.tables import read_front, stored_member

router = APIRouter(prefix="/result")
router.include_router(validation.router)

_COLUMNS = ("symbol", "side", "entry_price", "exit_price", "bars", "return", "profit")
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
    stored = stored_member(read_run(folder), member)
    front = read_front(stored)
    cautions = [NOT_A_MARKET] if stored.bars.simulated else []
    seen = stored_warnings(stored)  # last, and so next to the figures
    notices = [text for text in stored.notices if "are simulated" not in text and text not in seen]
    return {
        "run": run,
        "member": stored.member,
        "state": "finished",
        "lead": listed and _lead(listed | ({"objective": ", ".join(front.aims)} if front else {})),
        "cautions": [*cautions, *notices, *seen],
        "extending_to": listed and listed["extending_to"],
        "front": front and _front(front, stored.member or front.winner),
        "repeat": repeat_command(stored),
    }


@router.get("/figures")
@json_route
def figures(session: CurrentSession, shown: Shown) -> object:
    results, run, member, symbol = session.results, shown.run, shown.member, shown.symbol
    if run is None:
        result = results.backtest()
        symbols = list(result.symbols)
        own = pick_symbol(symbols, None if result.max_positions else symbol)
        return backtest_figures(result, own) | {"symbols": symbols}
    stored = stored_member(read_run(run_folder(run)), member)
    replay = results.replay(run, stored.member).split if stored.member else None
    if stored.is_portfolio:  # whose figures are never one symbol's
        return run_figures(stored, None, replay) | {"symbols": []}
    symbols = list(stored.symbols)
    return run_figures(stored, pick_symbol(symbols, symbol) or None, replay) | {"symbols": symbols}


@router.get("/charts")
@json_route
def charts(session: CurrentSession, shown: Shown) -> object:
    plot_data = session.results.plot_data(shown)
    for notice in session.results.replay(shown.run, shown.member).notices if shown.run else ():
        notify(notice)
    found = {
        "price": _price(plot_data, shown.symbol),
        "equity": equity_chart(plot_data),
        "monthly": monthly_chart(plot_data),
        "trades": _trades(plot_data),
        "averaged": plot_data.has_rungs,
    }
    if plot_data.is_portfolio:
        found["contributions"] = contribution_chart(plot_data.results)
    return found | {"members": plot_data.members}


@router.get("/price")
@json_route
def price(
    session: CurrentSession,
    shown: Shown,
    start: str | None = None,
    end: str | None = None,
    trade: int | None = None,
) -> object:
    """The candles of a range, or those around a trade, by its number from 1."""
    plot_data = session.results.plot_data(shown)
    if trade is None:
        return _price(plot_data, shown.symbol, start, end)
    row = plot_data.trades.iloc[options.whole("trade", trade, 1, len(plot_data.trades)) - 1]
    prices, symbol = _prices(plot_data, row.get("symbol"))
    return price_chart(prices, *_around(prices, row)) | {"symbol": symbol}


def _price(
    plot_data: PlotData, wanted: str | None, start: str | None = None, end: str | None = None
) -> Chart:
    prices, symbol = _prices(plot_data, wanted)
    return price_chart(prices, start, end) | {"symbol": symbol}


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
