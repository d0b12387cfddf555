"""Keeps other sites out. Any page in the user's browser can send requests to 127.0.0.1."""

from __future__ import annotations

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NAMES = ("127.0.0.1", "localhost")
_HEADERS = {
    # Plotly writes styles into the page, and saves a chart by way of an image.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class OwnPageOnly:
    """Refuses a foreign Host, as DNS rebinding gives, and a request that another origin made."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._hosts = {f"{name}:{port}" for name in _NAMES} | set(_NAMES if port == 80 else ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if scope["type"] == "websocket":  # the page uses none
            await send({"type": "websocket.close", "code": 1008})
        elif scope["type"] == "lifespan" or self._allows(scope):
            await self._app(scope, receive, send_guarded)
        else:
            refusal = PlainTextResponse("evobt answers only its own page on this machine.", 403)
            await refusal(scope, receive, send_guarded)

    def _allows(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if host not in self._hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            return False
        # An image or a link has no Origin. A link to the page itself is harmless.
        own = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        return own or (scope["method"] == "GET" and scope["path"] == "/")
