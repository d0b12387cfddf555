"""The routes of the Data screen."""

from collections.abc import Iterator
from contextvars import Context
from dataclasses import replace
from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from backtest.plots.candles import preview_chart
from backtest.window import find_window
from evobt.api.fetch import plan_download, stored_span
from evobt.api.inputs import Sources, cached_reader
from evobt.config.settings import Settings, read_settings
from evobt.views.inspection import problem_title
from evobt.web.draft import DataChoice, Draft, form_entries
from evobt.web.paths import (
    SUFFIXES,
    data_folder,
    inside,
    list_caches,
    list_files,
    list_instruments,
    list_universes,
    locate,
    locate_instruments,
    locate_universe,
)
from evobt.web.responses import capture, json_route
from evobt.web.session import CurrentSession
from evobt.web.tasks import Task
from evobt.web.uploads import store_upload
from ohlcv.candles import Candles
from ohlcv.demo import BASKET, DEMOS
from ohlcv.download.cache import POLYGON
from ohlcv.loader import Inspection, inspect_data
from ohlcv.support.errors import InputError
from ohlcv.symbols import check_symbols
from ohlcv.timeframes import format_duration, format_instant

router = APIRouter(prefix="/data")

_CASES = 20  # that are shown of each problem


class DownloadForm(BaseModel):
    ticker: str = ""
    exchange: str = ""
    timeframe: str = ""
    start: str = ""
    end: str = ""


@router.get("/draft")
@json_route
def draft(session: CurrentSession) -> object:
    return session.draft.describe()


@router.get("/sources")
@json_route
def sources(session: CurrentSession) -> object:
    settings = read_settings({})
    return {
        "built_in": DEMOS,
        "files": list_files(session.folder, settings),
        "universes": [
            *list_universes(session.folder, settings),
            {"name": BASKET, "label": BASKET, "files": None},
        ],
        "instruments": list_instruments(session.folder),
        "stored": [
            {"ticker": cache.ticker, "exchange": cache.source, "timeframe": cache.timeframe}
            for cache in list_caches(settings)
        ],
        "folder": settings.data_dir,
        "suffixes": SUFFIXES,
        "has_key": settings.polygon_api_key is not None,
        "defaults": settings.model_dump(include={*DownloadForm.model_fields}),
    }


@router.post("/choose")
@json_route
def choose(choice: DataChoice, session: CurrentSession) -> object:
    """Bars that cannot be read yet may be chosen, since the reading options can settle that."""
    settings = read_settings({})
    for name in (*choice.series, *choice.others.values()):
        locate(name, session.folder, settings)
    if choice.universe:
        locate_universe(choice.universe, session.folder, settings)
    if choice.instruments:
        locate_instruments(choice.instruments, session.folder)
    session.draft.data = choice
    return session.draft.describe()


@router.get("/reading")
@json_route
def reading(session: CurrentSession, symbol: int = 0) -> object:
    """How a chosen symbol was read. Its error and notices belong beside it, not in a corner."""
    return Context().run(capture, lambda: _inspect(session.draft, symbol))


@router.get("/preview")
@json_route
def preview(
    session: CurrentSession,
    symbol: int = 0,
    name: str = "",
    start: str | None = None,
    end: str | None = None,
) -> object:
    """Of a chosen symbol by its place, or of a universe's by its name."""
    settings = session.draft.settings()
    sources = _sources(session.draft, settings, symbol)
    # In a context of its own, as the notices have been shown with the reading.
    if sources.universe is None:
        candles = Context().run(cached_reader(sources, files=True).bars, symbol)
    else:
        reader = cached_reader(replace(sources, only=(name,)), files=True)
        candles = Context().run(reader.universe, portfolio=True)[name]
    return preview_chart(candles, find_window(candles, 0, settings.start, settings.end), start, end)


@router.post("/upload")
@json_route
def upload(name: str, request: Request) -> object:
    path = store_upload(data_folder(read_settings({})), name, _body(request))
    return {"name": f"data:{path.name}"}


@router.post("/download")
@json_route
def download(form: DownloadForm, session: CurrentSession) -> object:
    fields = form.model_dump() | {"exchange": form.exchange.strip() or POLYGON}
    plan = plan_download(read_settings(form_entries(fields)))
    cache = plan.cache
    inside(cache.data_dir, str(cache.file.relative_to(cache.data_dir)))

    def work(task: Task) -> object:
        done = None

        def progress(text: str, share: float | None = None) -> None:
            nonlocal done
            done = done if share is None else share
            task.report(text=text, share=done)

        fetched = plan.run(progress, progress)
        choice = {"ticker": cache.ticker, "exchange": cache.source, "timeframe": cache.timeframe}
        if span := stored_span(fetched):
            choice["start"], choice["end"] = span
        return {"choice": choice, "bars": len(fetched.bars), "new": fetched.new}

    return session.tasks.start("download", cache.ticker, work).describe()


def _body(request: Request) -> Iterator[bytes]:
    stream = request.stream()

    async def receive() -> bytes | None:
        return await anext(stream, None)

    try:
        while (piece := from_thread.run(receive)) is not None:
            yield piece
    except ClientDisconnect:
        raise InputError("The upload was cut short. Try again.") from None


def _sources(draft: Draft, settings: Settings, symbol: int) -> Sources:
    sources = draft.sources(settings)
    if not 0 <= symbol < len(sources.listed):
        raise InputError("That symbol is no longer chosen. Load the page again.")
    return sources


def _inspect_universe(sources: Sources) -> dict[str, Any]:
    """A row for each symbol, over its whole history."""
    symbols = cached_reader(sources, files=True).universe(portfolio=True)
    check_symbols(symbols)
    rows = []
    for name, candles in symbols.items():
        first, last = map(format_instant, candles.times[[0, -1]])
        rows.append({"name": name, "bars": len(candles), "from": first, "to": last})
    timeframe = format_duration(next(iter(symbols.values())).bar_length)
    return {"usable": True, "timeframe": timeframe, "members": rows}


def _inspect(draft: Draft, symbol: int) -> dict[str, Any]:
    settings = draft.settings()
    sources = _sources(draft, settings, symbol)
    if sources.universe is not None:
        return _inspect_universe(sources)
    data = sources.listed[symbol]
    if settings.ticker or isinstance(data, Candles):
        found = Inspection(cached_reader(sources).bars(), {}, [])
    else:
        found = inspect_data(data, sources.file_options)
    candles = found.candles
    if not len(candles):
        found.accept()  # which says why
    with settings.explaining("start", "end"):
        window = find_window(candles, 0, settings.start, settings.end)
    first, last = window.bounds(candles)
    return {
        "usable": not found.errors,
        "bars": window.last - window.first + 1,
        "timeframe": format_duration(candles.bar_length),
        "from": first,
        "to": last,
        "volume": "volume" in candles.columns,
        "reading": list(found.description.items()),
        "problems": [
            {
                "severity": problem.severity,
                "title": problem_title(problem),
                "cases": [f"{case.place}: {case.text}" for case in problem.cases(_CASES)],
                "more": max(len(problem) - _CASES, 0),
                "outcome": problem.outcome,
            }
            for problem in found.problems
        ],
    }
