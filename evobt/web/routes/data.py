"""The routes of the Data screen."""

from collections.abc import Callable, Iterator
from contextlib import closing
from contextvars import Context
from functools import partial
from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from backtest.plots.candles import preview_chart
from backtest.window import find_window
from evobt.api.fetch import plan_download
from evobt.cli.commands.findings import title_of
from evobt.cli.selection import file_options
from evobt.config.settings import Settings, read_settings
from evobt.web.draft import DataChoice, Draft, as_flags
from evobt.web.responses import Answer, answering, attempt
from evobt.web.series import SUFFIXES, data_folder, list_files, list_shelves, locate
from evobt.web.session import Space, inside
from evobt.web.tasks import Task
from evobt.web.uploads import store_upload
from ohlcv.demo import DEMOS
from ohlcv.download.cache import POLYGON, instants
from ohlcv.download.update import update
from ohlcv.loader import examine
from ohlcv.quality.examination import Examination
from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_duration, format_instant

router = APIRouter(prefix="/data")

_CASES = 20  # that are shown of each problem


class Wanted(BaseModel):
    """The flags of `fetch`."""

    ticker: str = ""
    exchange: str = ""
    timeframe: str = ""
    start: str = ""
    end: str = ""


@router.get("/draft")
@answering
def draft(space: Space) -> object:
    return space.part(Draft).describe()


@router.get("/sources")
@answering
def sources(space: Space) -> object:
    settings = read_settings({})
    return {
        "built_in": DEMOS,
        "files": list_files(space.folder, settings),
        "stored": [
            {"ticker": shelf.ticker, "exchange": shelf.source, "timeframe": shelf.timeframe}
            for shelf in list_shelves(settings)
        ],
        "folder": settings.data_dir,
        "suffixes": SUFFIXES,
        "has_key": settings.polygon_api_key is not None,
        "defaults": settings.model_dump(include={*Wanted.model_fields}),
    }


@router.post("/choose")
@answering
def choose(choice: DataChoice, space: Space) -> object:
    """Bars that cannot be read yet may be chosen, since the reading options can settle that."""
    settings = read_settings({})
    for name in (*choice.series, *choice.others.values()):
        locate(name, space.folder, settings)
    space.part(Draft).data = choice
    return space.part(Draft).describe()


@router.get("/reading")
@answering
def reading(space: Space, symbol: int = 0) -> object:
    """How a chosen symbol was read. Its error and notices belong beside it, not in a corner."""
    return _apart(partial(_examine, space.part(Draft), symbol))


@router.get("/preview")
@answering
def preview(
    space: Space, symbol: int = 0, start: str | None = None, end: str | None = None
) -> object:
    chosen = space.part(Draft)
    settings = chosen.settings()
    # The notices of these bars have been shown with their reading.
    candles = Context().run(chosen.bars, settings, _file(chosen, settings, symbol))
    return preview_chart(candles, find_window(candles, 0, settings.start, settings.end), start, end)


@router.post("/upload")
@answering
def upload(name: str, request: Request) -> object:
    path = store_upload(data_folder(read_settings({})), name, _body(request))
    return {"name": f"data:{path.name}"}


@router.post("/download")
@answering
def download(wanted: Wanted, space: Space) -> object:
    flags = as_flags(wanted.model_dump() | {"exchange": wanted.exchange.strip() or POLYGON})
    settings = read_settings(flags)
    plan = plan_download(settings)
    shelf = plan.shelf
    inside(shelf.data_dir, str(shelf.file.relative_to(shelf.data_dir)))

    def work(task: Task) -> object:
        share = None

        def say(text: str) -> None:
            task.report(text=text, share=share)

        def progress(count: int, reached: int) -> None:
            nonlocal share
            share = plan.share(reached)
            say(plan.describe_progress(count, reached))

        with closing(plan.open_vendor(settings, say)) as vendor:
            fetched = update(shelf, vendor, plan.asked, say=say, progress=progress)
        choice = {"ticker": shelf.ticker, "exchange": shelf.source, "timeframe": shelf.timeframe}
        if len(times := instants(fetched.bars)):
            choice |= {"start": format_instant(times[0]), "end": format_instant(times[-1])}
        return {"choice": choice, "bars": len(times), "new": fetched.new}

    return space.tasks.start("download", shelf.ticker, work).describe()


def _apart(work: Callable[[], object]) -> Answer:
    return Context().run(attempt, work)


def _body(request: Request) -> Iterator[bytes]:
    stream = request.stream()

    async def receive() -> bytes | None:
        return await anext(stream, None)

    try:
        while (piece := from_thread.run(receive)) is not None:
            yield piece
    except ClientDisconnect:
        raise InputError("The upload was cut short. Try again.") from None


def _file(chosen: Draft, settings: Settings, symbol: int) -> str | None:
    files = chosen.files(settings)
    if not 0 <= symbol < len(files):
        raise InputError("That symbol is no longer chosen. Load the page again.")
    return files[symbol]


def _examine(chosen: Draft, symbol: int) -> dict[str, Any]:
    settings = chosen.settings()
    file = _file(chosen, settings, symbol)
    if settings.ticker:
        found = Examination(chosen.bars(settings, file), {}, [])
    else:
        found = examine(file, file_options(settings, chosen.data.reading()))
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
                "title": title_of(problem),
                "cases": [f"{case.place}: {case.text}" for case in problem.cases(_CASES)],
                "more": max(len(problem) - _CASES, 0),
                "outcome": problem.outcome,
            }
            for problem in found.problems
        ],
    }
