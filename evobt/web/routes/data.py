"""The routes of the Data screen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Request
from starlette.requests import ClientDisconnect

from backtest.plots.candles import preview_chart
from backtest.window import find_window
from evobt.api.fetch import plan_download, stored_span
from evobt.api.inputs import Sources, cached_reader
from evobt.config.settings import read_settings
from evobt.views.inspection import problem_title
from evobt.web.forms import Bars, Form, entries
from evobt.web.paths import (
    SUFFIXES,
    data_folder,
    folders,
    inside,
    list_downloads,
    list_files,
    list_instruments,
    list_universes,
    name_download,
)
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from evobt.web.tasks import Task
from evobt.web.uploads import remove_upload, store_upload
from evobt.web.wording import in_page_words
from ohlcv.candles import Candles
from ohlcv.demo import BASKET, DEFAULT_DEMO, DEMOS
from ohlcv.download.cache import POLYGON
from ohlcv.download.provider import sleeper
from ohlcv.loader import Inspection, inspect_data, without_zero_volume
from ohlcv.support.errors import InputError
from ohlcv.support.notices import withholding
from ohlcv.symbols import check_symbols
from ohlcv.timeframes import format_duration, format_instant

router = APIRouter(prefix="/data")

_CASES = 20  # that are shown of each problem
_READ = ("data", "data_dir", "ticker", "exchange", "timeframe", "start", "end")  # of the settings


class DownloadForm(Form):
    ticker: str = ""
    exchange: str = ""
    timeframe: str = ""
    start: str = ""
    end: str = ""


class PreviewForm(Form):
    bars: Bars
    member: str = ""  # of a universe
    start: str | None = None
    end: str | None = None


@router.get("/sources")
@json_route
def sources(session: CurrentSession) -> object:
    """A fault in another setting hides no series."""
    settings, problem = folders(), None
    try:
        wanted = ["data", "data_dir", "polygon_api_key", *DownloadForm.model_fields]
        settings = read_settings({}, only=wanted, chooses_bars=True)
    except InputError as error:
        problem = in_page_words(str(error))
    return {
        "built_in": DEMOS,
        "files": list_files(session.folder, settings),
        "universes": [
            *list_universes(session.folder, settings),
            {"name": BASKET, "label": BASKET, "files": None},
        ],
        "instruments": list_instruments(session.folder),
        "stored": [
            {"name": name, "ticker": each.ticker, "exchange": each.source}
            | {"timeframe": each.timeframe}
            for name, each in list_downloads(settings).items()
        ],
        "folder": settings.data_dir,
        "suffixes": SUFFIXES,
        "has_key": settings.polygon_api_key is not None,
        "default": settings.ticker or settings.data or DEFAULT_DEMO,
        "defaults": settings.model_dump(include={*DownloadForm.model_fields}),
        "problem": problem,
    }


@router.post("/reading")
@json_route
def reading(bars: Bars, session: CurrentSession) -> object:
    """How the first symbol, or the universe, was read."""
    settings = bars.settings(only=_READ)
    sources = bars.sources(session.folder, settings)
    return _inspect(sources) if sources.universe is None else _inspect_universe(sources)


@router.post("/preview")
@json_route
def preview(form: PreviewForm, session: CurrentSession) -> object:
    settings = form.bars.settings(only=_READ)
    sources = form.bars.sources(session.folder, settings)
    with withholding():  # the notices have been shown with the reading
        if sources.universe is None:
            candles = cached_reader(sources, files=True).bars()
        else:
            reader = cached_reader(replace(sources, only=(form.member,)), files=True)
            candles = reader.universe(portfolio=True)[form.member]
    window = find_window(candles, 0, settings.start, settings.end)
    return preview_chart(candles, window, form.start, form.end)


@router.post("/upload")
@json_route
def upload(name: str, request: Request, replace: bool = False) -> object:
    path = store_upload(data_folder(folders()), name, _body(request), replace=replace)
    return {"name": f"data:{path.name}"}


@router.post("/remove")
@json_route
def remove(name: str) -> object:
    remove_upload(data_folder(folders()), name.removeprefix("data:"))
    return None


@router.post("/download")
@json_route
def download(form: DownloadForm, session: CurrentSession) -> object:
    given = entries(form.model_dump() | {"exchange": form.exchange.strip() or POLYGON})
    stored = dict.fromkeys(DownloadForm.model_fields) | given  # an empty field stays empty
    only = ["data_dir", "polygon_api_key", "polygon_url"]
    plan = plan_download(read_settings({}, stored=stored, only=only))
    cache = plan.cache
    inside(cache.data_dir, str(cache.file.relative_to(cache.data_dir)))

    def work(task: Task) -> object:
        done = None

        def progress(text: str, share: float | None = None) -> None:
            nonlocal done
            done = done if share is None else share
            task.report(text=text, share=done)

        sleeper.set(task.sleep)
        fetched, held = plan.run(progress, progress), cache.read()
        said = f"{len(held.bars):,} bars are stored, of which {fetched.new:,} are new."
        # With a hole in them, the whole cannot be read.
        start, end = (stored_span(fetched) if held.covered[1:] else None) or ("", "")
        name = name_download(cache) if len(held.bars) else None
        return {"said": said, "name": name, "start": start, "end": end}

    return session.tasks.start("download", cache.ticker, ["data"], work)


def _body(request: Request) -> Iterator[bytes]:
    stream = request.stream()

    async def receive() -> bytes | None:
        return await anext(stream, None)

    try:
        while (piece := from_thread.run(receive)) is not None:
            yield piece
    except ClientDisconnect:
        raise InputError("The upload was cut short. Try again.") from None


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


def _inspect(sources: Sources) -> dict[str, Any]:
    data = sources.listed[0]
    if sources.options.ticker or isinstance(data, Candles):
        found = Inspection(cached_reader(sources).bars(), {}, [])
    else:
        found = inspect_data(data, sources.file_options)
    candles = found.candles
    if not len(candles):
        found.accept()  # which says why
    with sources.explaining("start", "end"):
        window = find_window(candles, 0, sources.start, sources.end)
    first, last = window.bounds(candles)
    return {
        "usable": not found.errors,
        "bars": window.last - window.first + 1,
        "timeframe": format_duration(candles.bar_length),
        "from": first,
        "to": last,
        "volume": "volume" in without_zero_volume(candles).columns,
        "reading": [(name, in_page_words(text)) for name, text in found.description.items()],
        "problems": [
            {
                "severity": problem.severity,
                "title": problem_title(problem),
                "cases": [f"{case.place}: {case.text}" for case in problem.cases(_CASES)],
                "more": max(len(problem) - _CASES, 0),
                "outcome": in_page_words(problem.outcome),
            }
            for problem in found.problems
        ],
    }
