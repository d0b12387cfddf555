"""Cuts freqtrade off from every exchange. Its markets are made up, and sockets are disabled.

Scripts that freqtrade's own Python runs load it by its path, since that Python has no evobt.
"""

import socket

from freqtrade.exchange import Exchange


def go_offline():
    socket.socket.connect = socket.getaddrinfo = _refuse
    Exchange.markets = {}
    Exchange.reload_markets = Exchange.validate_config = lambda *_, **__: None


def add_market(pair):
    base, quote = pair.partition(":")[0].split("/")
    ranges = {name: {"min": None, "max": None} for name in ("amount", "price", "cost", "leverage")}
    swap = ":" in pair
    Exchange.markets[pair] = {
        **{"symbol": pair, "base": base, "quote": quote, "type": "swap" if swap else "spot"},
        **{"active": True, "spot": not swap, "swap": swap, "linear": swap, "contractSize": 1},
        **{"precision": {"amount": 1e-8, "price": 1e-8}, "limits": ranges, "taker": 0, "maker": 0},
    }


def _refuse(*_, **__):
    raise OSError("This test reaches no network.")
