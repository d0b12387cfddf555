"""`fetch` behind a proxy, which here runs on loopback and leads only to the test's server."""

import os
import select
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from ohlcv.download import exchange, proxy
from tests.ohlcv.download.fetching import ADA, BINANCE, TEN_DAYS, cli, server, stored, waits  # noqa: F401

# ruff: noqa: F811

PASSWORD = "hunter2"
SOCKS_MODULES = {ADA: "socksio", BINANCE: "socks"}

pytestmark = pytest.mark.parametrize("command", SOCKS_MODULES, ids=["polygon", "ccxt"])


@pytest.fixture(autouse=True)
def _proxies_apply(server, monkeypatch):
    open_client = exchange.open_client

    def trusting_client(name):
        client = open_client(name)
        client.session.trust_env = True
        return client

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(exchange, "open_client", trusting_client)
    monkeypatch.setattr(proxy, "LOOPBACK", ())


@pytest.fixture
def start(server):
    """Starts a proxy that relays once `handshake` says so, and gives its address and clients."""

    def begin(handshake):
        clients = []

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    if handshake(self.request):
                        clients.append(self.client_address)
                        relay(self.request, server.server_address)

        listener = stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=(0.005,), daemon=True).start()
        stack.callback(listener.shutdown)
        return f"user:{PASSWORD}@127.0.0.1:{listener.server_address[1]}", clients

    with ExitStack() as stack:
        yield begin


def relay(client, address):
    with socket.create_connection(address) as target:
        peers = {client: target, target: client}
        while data := (ready := select.select(peers, [], [])[0][0]).recv(65536):
            peers[ready].sendall(data)


def http(_client):
    return True  # the test's server reads a request for a proxy as well as its own


def socks5(client):
    for answer in (b"\x05\x02", b"\x01\x00", b"\x05\x00\x00\x01" + bytes(6)):
        if not client.recv(512):
            return False
        client.sendall(answer)
    return True


def wrong_password(client):
    for answer in (b"\x05\x02", b"\x01\x01"):
        client.recv(512)
        client.sendall(answer)


def hanging_up(client):
    client.recv(512)
    client.sendall(b"\x05\x02")


def not_socks(client):
    client.recv(512)
    client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def silent(client):
    while client.recv(512):
        pass


def fetches_all(cli, server, command):
    cli(f"{command} {TEN_DAYS}")
    return stored("X:ADAUSD" if command == ADA else "ADA/USDT") == server.stamps[:240]


def refusal(cli, command, status):
    err = " ".join(cli(f"{command} {TEN_DAYS}", status).err.split())
    assert PASSWORD not in err
    return err


@pytest.mark.parametrize("scheme", ["socks5://", "socks5h://", "http://", ""])
def test_bars_come_through_the_proxy(cli, server, start, monkeypatch, command, scheme):
    if socks := scheme.startswith("socks"):
        pytest.importorskip(SOCKS_MODULES[command])
    address, clients = start(socks5 if socks else http)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}{address}")
    assert fetches_all(cli, server, command)
    assert len(clients) >= len(server.requests)


def test_a_missing_socks_package_is_named(cli, start, waits, monkeypatch, command):
    monkeypatch.setitem(sys.modules, SOCKS_MODULES[command], None)
    monkeypatch.setenv("ALL_PROXY", f"socks5://{start(socks5)[0]}")
    err = refusal(cli, command, 2)
    assert "ALL_PROXY names a SOCKS proxy" in err
    assert f"pip install {'socksio' if command == ADA else 'pysocks'}" in err
    assert not waits


@pytest.mark.parametrize(
    "value",
    [
        "socks://{}",
        "ftp://{}",
        "://{}",
        "http://{}x",
        "http://{} ",
        '"http://{}"',
        "http://a/{}",
        "http://",
        "http://[::1",
        "http://127.0.0.1:99999",
    ],
)
def test_a_malformed_proxy_is_named(cli, server, start, waits, monkeypatch, command, value):
    monkeypatch.setenv("ALL_PROXY", value.format(start(http)[0]))
    assert "ALL_PROXY is not the address of a proxy" in refusal(cli, command, 2)
    assert (waits, server.requests) == ([], [])


@pytest.mark.parametrize("other", ["HTTP_PROXY", "NO_PROXY"])
def test_a_setting_that_does_not_apply_may_be_wrong(
    cli, server, start, monkeypatch, command, other
):
    address, clients = start(http)
    monkeypatch.setenv("ALL_PROXY", f"socks://{address}")
    monkeypatch.setenv(other, f"http://{address}" if other == "HTTP_PROXY" else "[::1],127.0.0.1")
    assert fetches_all(cli, server, command)
    assert bool(clients) == (other == "HTTP_PROXY")


@pytest.mark.parametrize("handshake", [wrong_password, hanging_up, not_socks, silent])
def test_a_socks_proxy_that_fails_is_named(cli, start, monkeypatch, command, handshake):
    pytest.importorskip(SOCKS_MODULES[command])
    monkeypatch.setattr(proxy, "_SECONDS_TO_ANSWER", 0.1)
    monkeypatch.setattr(exchange, "_TIMEOUT", 100)
    monkeypatch.setenv("ALL_PROXY", f"socks5://{start(handshake)[0]}")
    assert "port and password in ALL_PROXY" in refusal(cli, command, 1)


def test_a_proxy_that_is_not_running_is_named(cli, monkeypatch, command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://u:{PASSWORD}@127.0.0.1:{unused.getsockname()[1]}")
        assert "Check that the proxy runs" in refusal(cli, command, 1)
