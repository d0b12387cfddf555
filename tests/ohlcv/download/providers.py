"""A loopback server that speaks the documented protocols of Polygon, Binance and Kraken."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pandas as pd

KEY = "s3cretKey_0123456789"
HOUR = 3_600_000
DAY = 24 * HOUR


def ms(text):
    return pd.Timestamp(text, tz="UTC").value // 10**6


def this_hour():
    return int(time.time() * 1000) // HOUR * HOUR


def hours(first, count):
    return [ms(first) + n * HOUR for n in range(count)]


def price(stamp):
    return round(100 + 10 * math.sin(stamp // HOUR / 9), 4)


class Request(NamedTuple):
    path: str
    query: dict
    authorization: str | None


class Reply(NamedTuple):
    body: object
    status: int = 200
    headers: tuple = ()
    cut: bool = False


class Server(ThreadingHTTPServer):
    """`faults` maps the number of a request for bars, from 1, to a change of its reply.

    `exchange` answers in place of the three, and `markets` spares ccxt asking for its own.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = self.links = f"http://127.0.0.1:{self.server_port}"
        self.stamps, self.requests, self.faults = [], [], {}
        self.page, self.scale, self.stamp_shift, self.windowed = 100, 1.0, 0, False
        self.exchange, self.markets = None, []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    @property
    def ranges(self):
        """What Polygon's requests asked for, less those that follow a link."""
        firsts = [request for request in self.requests if "cursor" not in request.query]
        return [tuple(map(int, request.path.split("/")[-2:])) for request in firsts]

    def answer(self, request):
        if request.path in _MARKETS and not self.exchange:
            return Reply(_MARKETS[request.path])
        self.requests.append(request)
        routes = {"/api/v3/klines": self._binance, "/0/public/OHLC": self._kraken}
        reply = (self.exchange or routes.get(request.path, self._polygon))(request)
        fault = self.faults.get(len(self.requests))
        return fault(reply) if callable(fault) else fault or reply

    def _values(self, stamp):
        close = price(stamp) * self.scale
        return [close, close * 1.01, close * 0.99, close]

    def _polygon(self, request):
        if request.authorization != f"Bearer {KEY}":
            return Reply({"status": "ERROR", "error": f"Unknown {request.authorization}"}, 401)
        first, last = map(int, request.path.split("/")[-2:])
        skip = int(request.query.get("cursor", 0))
        stamps = [stamp for stamp in self.stamps if first <= stamp + self.stamp_shift <= last]
        page = stamps[skip : skip + self.page]
        body = {"status": "OK", "resultsCount": len(page)}
        if page:
            body["results"] = [
                dict(zip("ohlcvt", [*self._values(t), 5.0, t + self.stamp_shift], strict=True))
                for t in page
            ]
        if skip + self.page < len(stamps):
            body["next_url"] = f"{self.links}{request.path}?cursor={skip + self.page}"
        return Reply(body)

    def _binance(self, request):
        since, size = int(request.query["startTime"]), min(int(request.query["limit"]), 1000)
        stop = since + size * HOUR if self.windowed else math.inf
        stamps = [stamp for stamp in self.stamps if since <= stamp < stop][:size]
        return Reply([[t, *map(str, self._values(t)), "5", t + HOUR - 1] for t in stamps])

    def _kraken(self, request):
        stamps = [t for t in self.stamps[-720:] if t > int(request.query["since"]) * 1000]
        rows = [[t // 1000, *map(str, self._values(t)), "1", "5", 3] for t in stamps]
        return Reply({"error": [], "result": {"ADAUSD": rows, "last": 0}})


_MARKETS = {
    "/api/v3/exchangeInfo": {
        "symbols": [
            {
                "symbol": "ADAUSDT",
                "status": "TRADING",
                "baseAsset": "ADA",
                "quoteAsset": "USDT",
                "isSpotTradingAllowed": True,
                "filters": [],
            }
        ]
    },
    "/0/public/Assets": {"error": [], "result": {}},
    "/0/public/AssetPairs": {
        "error": [],
        "result": {
            "ADAUSD": {"altname": "ADAUSD", "base": "ADA", "quote": "ZUSD", "status": "online"}
        },
    },
}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(url.path, dict(parse_qsl(url.query)), self.headers["Authorization"])
        reply = self.server.answer(request)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (("Content-Length", len(body)), *reply.headers):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if reply.cut else body)

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def log_message(self, *_):
        pass
