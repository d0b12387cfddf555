"""What every route and task answers: a result or an error, and the notices given on the way."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypedDict

from starlette.responses import Response

from evobt.api.hints import as_flag, explain_failure, spelling
from ohlcv.support.notices import collecting

Arguments = ParamSpec("Arguments")

_LABELS = {
    "ticker": "Ticker",
    "exchange": "Source",
    "timeframe": "Timeframe",
    "start": "From",
    "end": "To",
    "population": "Population",
    "generations": "Generations",
    "seed": "Seed",
    "patience": "Patience",
    "time_limit": "Time limit",
    "objective": "Objectives",
    "min_trades": "Fewest trades",
    "holdout": "Hold-out",
    "universe": "Universe",
    "instruments": "Instruments",
    "max_positions": "Max positions",
}


class Outcome(TypedDict):
    result: object
    error: str | None
    notices: list[str]


def as_label(option: str, value: object = None) -> str:
    """The page's field for an option. One that has no field can only be given to a command."""
    if option not in _LABELS:
        return as_flag(option, value)
    return _LABELS[option] if value is None else f"{_LABELS[option]} {value}"


def capture(work: Callable[[], object]) -> Outcome:
    with collecting() as notices, spelling(as_label):
        try:
            return {"result": work(), "error": None, "notices": notices}
        except (Exception, SystemExit) as error:  # a strategy's file may call sys.exit
            if (message := explain_failure(error)) is None:
                traceback.print_exc()
                message = f"{type(error).__name__}: {error}. The terminal has the details."
            return {"result": None, "error": message, "notices": notices}


def json_route(route: Callable[Arguments, object]) -> Callable[Arguments, Response]:
    """Make a route of a function that returns JSON-ready data, a figure, or a whole Response.

    An error is an expected outcome, so it has status 200, and no browser logs it as a fault.
    """

    @wraps(route)
    def respond(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Response:
        from plotly.io.json import to_json_plotly  # it also knows arrays, times and NaN

        found = capture(lambda: route(*args, **kwargs))
        if isinstance(found["result"], Response):
            return found["result"]
        return Response(to_json_plotly(found), media_type="application/json")

    return respond
