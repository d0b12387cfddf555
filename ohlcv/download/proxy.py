"""The proxy that the environment names, checked before a client trips over it.

No message repeats its address, which may hold a password.
"""

import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ohlcv.download.provider import TransientError, brief
from ohlcv.support.errors import InputError

LOOPBACK = ("localhost", "127.0.0.1", "::1")

_SOCKS_PORT = 1080
_SOCKS5_GREETING = b"\x05\x02\x00\x02"  # version 5, with no login or with a password
_SECONDS_TO_ANSWER = 10.0


class Socks(NamedTuple):
    """What an HTTP client needs for a SOCKS proxy, and which kinds it then knows."""

    module: str
    package: str
    schemes: tuple[str, ...]


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)
    setting: str  # what names it

    def greet(self) -> None:
        """Raise OSError unless a SOCKS5 proxy answers. httpx would wait for it for ever."""
        parts = urlsplit(self.url)
        if parts.scheme.startswith("socks5"):
            address = (parts.hostname, parts.port or _SOCKS_PORT)
            with socket.create_connection(address, _SECONDS_TO_ANSWER) as connection:
                connection.sendall(_SOCKS5_GREETING)
                if connection.recv(2)[:1] != _SOCKS5_GREETING[:1]:
                    raise OSError("it does not speak SOCKS5")

    def failure(self, cause: object) -> TransientError:
        return TransientError(
            f"the connection through the proxy in {self.setting} failed ({brief(cause)})",
            remedy=f"Check that the proxy runs, and its kind, port and password in {self.setting}.",
        )


def find_proxy(target: str, socks: Socks) -> Proxy | None:
    """The proxy for requests to this URL. Those for other URLs may be as wrong as they like."""
    parts, proxies = urlsplit(target), getproxies()
    kind = parts.scheme if proxies.get(parts.scheme) else "all"
    host = parts.hostname or ""
    if not (value := proxies.get(kind)) or host in LOOPBACK or proxy_bypass(host):
        return None
    proxy = Proxy(value if "://" in value else f"http://{value}", _setting(kind, proxies))
    schemes = ("http", "https", *socks.schemes)
    if not _is_address(proxy.url, schemes):
        raise InputError(
            f"{proxy.setting} is not the address of a proxy that evobt can use. Write it like "
            "http://host:8080 or socks5://user:password@host:1080, with signs in a password "
            "percent-encoded, or remove it."
        )
    if urlsplit(proxy.url).scheme in socks.schemes and find_spec(socks.module) is None:
        raise InputError(
            f"{proxy.setting} names a SOCKS proxy, which needs one more package. Install it: "
            f"pip install {socks.package}"
        )
    return proxy


def _setting(kind: str, proxies: Mapping[str, str]) -> str:
    named = (name for name, value in os.environ.items() if value == proxies[kind])
    variables = (name for name in named if name.lower() == f"{kind}_proxy")
    return next(variables, "the system's proxy setting")


def _is_address(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        whole = host and parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        return False
    return bool(whole) and parts.scheme in schemes and url.isprintable() and " " not in url
