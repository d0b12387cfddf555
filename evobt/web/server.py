"""The app's parts put together, and the server that listens on this machine alone."""

from __future__ import annotations

import mimetypes
import socket
import webbrowser
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse
from starlette.staticfiles import StaticFiles

from evobt.reports.render import plotly_script
from evobt.web.routes import data, frame, result, runs, search, settings, strategy
from evobt.web.security import OwnPageOnly
from evobt.web.session import Session
from evobt.web.wording import in_page_words
from ohlcv.support.errors import InputError

HOST = "127.0.0.1"

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(port: int, started: Callable[[], object] = lambda: None) -> FastAPI:
    session = Session()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        started()
        yield
        await run_in_threadpool(session.close)

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.session = session
    app.add_middleware(OwnPageOnly, port=port)
    app.add_exception_handler(RequestValidationError, _refuse_malformed)
    app.add_exception_handler(InputError, _refuse)  # which a route's dependency has raised
    for screen in (frame, data, strategy, search, result, runs, settings):
        app.include_router(screen.router, prefix="/api")
    for suffix, kind in _TYPES.items():  # Windows' registry may say otherwise
        mimetypes.add_type(kind, suffix)
    plotly = plotly_script()
    app.add_api_route("/plotly.js", lambda: FileResponse(plotly))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"result": None, "error": in_page_words(str(error)), "notices": []})


def _refuse_malformed(request: Request, error: Exception) -> PlainTextResponse:
    """FastAPI's own answer repeats the request, which may hold the API key."""
    return PlainTextResponse("The request is malformed. Load the page again.", 422)


def serve(port: int, *, browser: bool, announce: Callable[[str], object]) -> None:
    """Until Ctrl-C. Port 0 is any that is free."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        # Not `os.strerror`, which does not know the socket errors of Windows.
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on port {port}: {cause}. If evobt is already running, open "
            f"http://{HOST}:{port}. Or name another with --port."
        ) from None
    port = listener.getsockname()[1]

    def started() -> None:
        announce(address := f"http://{HOST}:{port}")
        if browser:
            webbrowser.open(address)

    config = uvicorn.Config(create_app(port, started), log_level="warning", ws="none")
    with listener:
        uvicorn.Server(config).run([listener])
