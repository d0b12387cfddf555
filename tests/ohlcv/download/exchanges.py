"""What further exchanges answer to the requests for candles that ccxt's classes make.

Where an exchange's ways are in doubt, it takes the worse: a window includes both its ends, and one
with too many candles loses its oldest.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.ohlcv.download.providers import Reply, price

SPOT, SWAP = "ADA/USDT", "ADA/USDT:USDT"


def market(symbol):
    """As ccxt would have read it from the exchange's list."""
    swap = symbol == SWAP
    return {
        **dict.fromkeys(("id", "lowercaseId", "uppercaseId"), "ADAUSDT"),
        **dict.fromkeys(("base", "baseId"), "ADA"),
        **dict.fromkeys(("quote", "quoteId"), "USDT"),
        **dict.fromkeys(("settle", "settleId"), "USDT" if swap else None),
        **dict.fromkeys(("swap", "contract", "linear"), swap),
        **dict.fromkeys(("future", "option", "inverse", "margin", "stock"), False),
        "symbol": symbol,
        "type": "swap" if swap else "spot",
        "spot": not swap,
        "info": {},
    }


def _row(stamp, unit=1):
    return [stamp // unit, *[str(price(stamp))] * 4, "5", "5", "5"]


def _named(stamp, keys):
    return dict(zip(keys.split(), _row(stamp, 1000), strict=False))


def _listed(code):
    return lambda stamps: {"code": code, "data": [_row(stamp) for stamp in stamps]}


class Api(NamedTuple):
    """The names of a window's ends, their milliseconds a unit, and what a reply may hold."""

    start: str
    end: str
    unit: int
    most: int
    reply: Callable
    keeps_newest: bool = False  # of a window with too many

    def serving(self, stamps):
        def answer(request):
            first = float(request.query.get(self.start, 0)) * self.unit
            last = float(request.query.get(self.end, math.inf)) * self.unit
            most = min(int(request.query.get("limit", self.most)), self.most)
            found = [stamp for stamp in stamps if first <= stamp <= last]
            return Reply(self.reply(found[-most:] if self.keeps_newest else found[:most]))

        return answer


def _bybit(stamps):
    return {"retCode": 0, "result": {"list": [_row(stamp) for stamp in reversed(stamps)]}}


def _coinbase(stamps):
    return {"candles": [_named(stamp, "start open high low close volume") for stamp in stamps]}


def _htx(stamps):
    return {"status": "ok", "data": [_named(t, "id open high low close amount") for t in stamps]}


def _bitstamp(stamps):
    return {"data": {"ohlc": [_named(t, "timestamp open high low close volume") for t in stamps]}}


def _gate(stamps):
    return [[stamp // 1000, "5", *[str(price(stamp))] * 4, "5"] for stamp in stamps]


def _gate_swap(stamps):
    return [_named(stamp, "t o h l c v") for stamp in stamps]


def _kucoin(stamps):
    return {"code": "200000", "data": [_row(stamp, 1000) for stamp in reversed(stamps)]}


def _rows(stamps):
    return [_row(stamp) for stamp in stamps]


APIS = {
    ("binance", SWAP): Api("startTime", "endTime", 1, 1500, _rows),
    ("bitget", SPOT): Api("startTime", "endTime", 1, 200, _listed("00000"), keeps_newest=True),
    ("bitget", SWAP): Api("startTime", "endTime", 1, 200, _listed("00000"), keeps_newest=True),
    ("bitstamp", SPOT): Api("start", "end", 1000, 1000, _bitstamp, keeps_newest=True),
    ("bybit", SPOT): Api("start", "end", 1, 1000, _bybit),
    ("coinbase", SPOT): Api("start", "end", 1000, 350, _coinbase),
    ("gate", SPOT): Api("from", "to", 1000, 1000, _gate),
    ("gate", SWAP): Api("from", "to", 1000, 2000, _gate_swap),
    ("htx", SWAP): Api("from", "to", 1000, 2000, _htx, keeps_newest=True),
    ("kucoin", SPOT): Api("startAt", "endAt", 1000, 1500, _kucoin, keeps_newest=True),
    ("kucoinfutures", SWAP): Api("from", "to", 1, 200, _listed("200000"), keeps_newest=True),
    ("mexc", SPOT): Api("startTime", "endTime", 1, 500, _rows),
    ("okx", SPOT): Api("before", "after", 1, 300, _listed("0"), keeps_newest=True),
}
GEMINI = Api("", "", 1, 1440, _rows, keeps_newest=True)  # it takes no dates


def refusing_before(answer, age, refusal):
    """As Gate does, for a window that starts more than `age` milliseconds ago."""

    def guarded(request):
        too_old = int(request.query["from"]) * 1000 < time.time() * 1000 - age
        return refusal if too_old else answer(request)

    return guarded
