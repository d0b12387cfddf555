"""The routes of the Result screen. With no `run`, they are about the latest backtest."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
from fastapi import APIRouter

from backtest.plots import PlotData, equity_chart, monthly_chart, price_chart
from backtest.plots.style import instants
from evobt.api.repeat import repeat_command
from evobt.views.run import SIMULATED
from evobt.web.figures import WINDOWS, backtest_figures, run_figures
from evobt.web.responses import answering
from evobt.web.routes import validation
from evobt.web.session import Space
from evobt.web.shown import Shown, pick_symbol
from evobt.web.stored import own_runs, run_folder
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from optimizer import options
from optimizer.pareto import RULE, Front, front_rows, read_front, stored_member
from optimizer.plots import front_chart
from optimizer.storage.catalog import describe_run
from optimizer.storage.reading import read_run
from optimizer.validation.multiple_testing import stored_warnings

router = APIRouter(prefix="/result")
router.include_router(validation.router)

_COLUMNS = ("side", "entry_price", "exit_price", "reason", "bars", "return", "profit")
_MARGIN = 40  # the fewest bars on each side of a trade that is looked at


@router.get("/run")
@answering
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
    front = read_front(folder, stored.record)
    cautions = [SIMULATED.partition(" For real")[0]] * bool(stored.record["data"].get("simulated"))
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
@answering
def figures(
    space: Space, run: str | None = None, member: int | None = None, symbol: str | None = None
) -> object:
    shown = space.part(Shown)
    if run is None:
        result = shown.backtest()
        symbols = list(result.symbols)
        return backtest_figures(result, pick_symbol(symbols, symbol)) | {"symbols": symbols}
    stored = stored_member(read_run(run_folder(run)), member)
    replay = shown.windows(run, stored.member) if stored.member else None
    symbols = list(stored.symbols)
    return run_figures(stored, pick_symbol(symbols, symbol), replay) | {"symbols": symbols}


@router.get("/charts")
@answering
def charts(
    space: Space, run: str | None = None, member: int | None = None, symbol: str | None = None
) -> object:
    shown = space.part(Shown)
    exhibit = shown.exhibit(run, member, symbol)
    for notice in shown.notices(run, member) if run else ():
        notify(notice)
    return {
        "price": price_chart(exhibit),
        "equity": equity_chart(exhibit),
        "monthly": monthly_chart(exhibit),
        "trades": _trades(exhibit),
    }


@router.get("/price")
@answering
def price(
    space: Space,
    run: str | None = None,
    member: int | None = None,
    symbol: str | None = None,
    start: str | None = None,
    end: str | None = None,
    trade: int | None = None,
) -> object:
    """The candles of a range, or those around a trade, by its number from 1."""
    exhibit = space.part(Shown).exhibit(run, member, symbol)
    return price_chart(exhibit, *((start, end) if trade is None else _around(exhibit, trade)))


def _around(exhibit: PlotData, number: int) -> tuple[str, str]:
    trades, times = exhibit.trades, exhibit.candles.times
    trade = trades.iloc[options.whole("trade", number, 1, len(trades)) - 1]
    first, last = np.searchsorted(times, [trade[f"{e}_time"].value for e in ("entry", "exit")])
    margin = max(_MARGIN, (last - first) // 2)
    since, until = times[np.clip([first - margin, last + margin], 0, len(times) - 1)]
    bar = exhibit.candles.bar_length  # so that the outermost candles show whole
    return format_instant(since - bar), format_instant(until + bar)


def _trades(exhibit: PlotData) -> dict[str, object]:
    """By column, with times in milliseconds."""
    trades = exhibit.trades
    columns: dict[str, object] = {name: trades[name].tolist() for name in _COLUMNS}
    for name in ("entry_time", "exit_time"):
        columns[name] = (instants(trades[name]) // 10**6).tolist()
    if exhibit.holdout:
        counts = [len(result.trades) for result in exhibit.results]
        columns["window"] = np.repeat(list(WINDOWS.values()), counts).tolist()
    return columns


def _lead(run: Mapping[str, Any]) -> str:
    data = ", ".join(PurePath(source).name for source in run["data"])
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
