"""Joins a cluster, and leaves it. Ray allows a process one connection, so its users share it."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Any

import psutil

from backtest.hardware.devices import first_line
from ohlcv.support.errors import InputError
from ohlcv.support.notices import waiting
from optimizer.options import split_address

SECONDS_TO_ANSWER = 4

# Ray's head speaks HTTP/2, where a greeting and a frame of settings get a frame of settings back.
_SETTINGS = b"\x04"
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS + bytes(5)

_lock = threading.Lock()
_users = 0  # of a connection that we made
_cleanup = ExitStack()  # what undoes it


@contextmanager
def connect(address: str) -> Iterator[None]:
    """A connection that the caller made to the same cluster is used, and left open."""
    global _users
    if find_spec("ray") is None:
        raise InputError('A cluster needs Ray. To install it, run: pip install "ray>=2.61,<3"')
    head = _probe(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    with _lock:
        ours = _users > 0 or not ray.is_initialized()
        if not ray.is_initialized():
            _join(address, *head)
            _cleanup.enter_context(_ray_output_logged())
            _cleanup.callback(ray.shutdown)
        elif split_address(present := ray.get_runtime_context().gcs_address) != head:
            raise InputError(
                f"This process is connected to the Ray cluster at {present}, not {address}. Give "
                "that address, or call ray.shutdown() first."
            )
        _users += ours
    try:
        yield
    finally:
        with _lock:
            _users -= ours
            # Ray ends a connected process when its cluster goes away, even an idle notebook.
            if ours and not _users:
                _cleanup.close()


def _join(address: str, host: str, port: int) -> None:
    import ray

    remedy = f"To make it one that takes no work, run: ray start --address={address} --num-cpus=0"
    if not any("raylet" in (each.info["name"] or "") for each in psutil.process_iter(["name"])):
        raise InputError(f"This machine is not a node of the cluster at {address}. {remedy}")

    class Job(ray.job_config.JobConfig):  # type: ignore[misc]
        def _serialize(self) -> object:
            # Ray puts our folder first on the nodes' path, where a `strategy.py` would hide ours.
            self._py_driver_sys_path.clear()
            return super()._serialize()

    try:
        with _ray_restrained(loopback=ip_address(host).is_loopback):
            ray.init(
                f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
                job_config=Job(),
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
    except Exception as error:
        ray.shutdown()
        raise InputError(
            f"Cannot join the cluster at {address}: {first_line(error.__cause__ or error)} This "
            "machine must be one of its nodes, with the same Ray, Python and token as the rest."
        ) from error


@contextmanager
def _ray_output_logged() -> Iterator[None]:
    """Ray has no switch for the pages that it prints about a lost node, which would spoil JSON."""
    from ray._private import worker

    def tell(output: dict[str, Any], **_: object) -> None:
        for text in output["lines"]:
            waiting.info("Ray says: %s.", text.partition("\n")[0].partition(". ")[0].rstrip("."))

    printer, worker.print_to_stdstream = worker.print_to_stdstream, tell
    try:
        yield
    finally:
        worker.print_to_stdstream = printer


@contextmanager
def _ray_restrained(*, loopback: bool) -> Iterator[None]:
    """Ray reads these two from the environment as it is imported, which may be long past."""
    from ray._private import ray_constants

    constants = vars(ray_constants)
    wanted = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}  # it would upload the working folder
    if loopback:
        wanted["ENABLE_RAY_CLUSTER"] = False  # it would look up its route to a public name server
    before = {name: constants[name] for name in wanted}
    on_terminate = signal.getsignal(signal.SIGTERM)
    constants.update(wanted)
    try:
        yield
    finally:
        constants.update(before)
        with suppress(ValueError, TypeError):  # off the main thread, Ray has not replaced it
            signal.signal(signal.SIGTERM, on_terminate)


def _probe(address: str) -> tuple[str, int]:
    """The head's IP address and port, if it answers. Ray itself would go on trying for minutes."""
    try:
        with socket.create_connection(split_address(address), SECONDS_TO_ANSWER) as line:
            host, port = line.getpeername()[:2]
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return host, port
            line.sendall(_GREETING)
            with line.makefile("rb") as answer:
                if answer.read(4)[3:] == _SETTINGS:
                    return host, port
        cause = "something else is listening there"
    except OSError as error:
        cause = error.strerror or str(error)
    raise InputError(
        f"No Ray cluster answers at {address}: {cause}. Give the address that `ray start --head` "
        "printed, or leave out --cluster to work on this machine."
    )
