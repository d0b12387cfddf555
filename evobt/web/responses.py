"""What every route and task answers: a result or an error, and the notices given on the way."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypedDict

from starlette.responses import Response

from evobt.api.hints import as_flag, explain_failure, spelling
from evobt.web.wording import in_page_words
from ohlcv.support.notices import collecting

Arguments = ParamSpec("Arguments")


class Outcome(TypedDict):
    result: object
    error: str | None
    notices: list[str]


def capture(work: Callable[[], object]) -> Outcome:
    result = message = None
    with collecting() as notices, spelling(as_flag):
        try:
            result = work()
        except (Exception, SystemExit) as error:  # a strategy's file may call sys.exit
            if (message := explain_failure(error)) is None:
                traceback.print_exc()
                message = f"{type(error).__name__}: {error}. The terminal has the details."
    said = list(map(in_page_words, notices))
    return {"result": result, "error": message and in_page_words(message), "notices": said}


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

    # An older FastAPI would look for the names in postponed annotations in this module.
    vars(respond)["__signature__"] = signature(route, eval_str=True)
    return respond
