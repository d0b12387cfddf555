"""What travels to a node. It stays bytes until the node is known to have the same evobt."""

import hashlib
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import numpy as np

from backtest.hardware.devices import first_line
from ohlcv.support.errors import InputError
from optimizer.evaluators.pool.bootstrap import PACKAGES

_lock = threading.Lock()


class Stored(NamedTuple):
    """A value in Ray's object store, which keeps it for as long as this lives."""

    name: str  # by which a node knows what it has unpacked already
    reference: Any


def store(value: object) -> Stored:
    import ray

    # An array reaches each task without a copy, so one that has no need of it pays nothing.
    return Stored(uuid4().hex, ray.put(np.frombuffer(_pack(value), dtype=np.uint8)))


def _pack(value: object) -> bytes:
    """The user's own modules go by value, as a strategy's file does, for no node has them."""
    with _lock:
        known = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in _users_modules() if module.__name__ not in known]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(value))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"The strategy or the objective cannot be sent to the cluster: {first_line(error)} "
                "Its functions must not refer to an open file, a connection or a lock."
            ) from error
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def _users_modules() -> Iterator[ModuleType]:
    """Those from source files that are neither ours, nor Python's, nor an installed package's."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    installed = tuple(str(Path(folder) / "_")[:-1] for folder in folders)
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType or name.partition(".")[0] in (*PACKAGES, "evobt"):
            continue
        file = str(vars(module).get("__file__"))
        if module.__name__ == name and file.endswith(".py") and not file.startswith(installed):
            yield module


@cache
def identify() -> str:
    """The version, and a digest of the code: two checkouts may share a version and not a result."""
    root, digest = Path(__file__).parents[3], hashlib.sha256()
    for package in PACKAGES:
        for path in sorted((root / package).rglob("[!.]*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    try:
        number = version("evobt")
    except PackageNotFoundError:
        number = "of no version"
    return f"evobt {number} (code {digest.hexdigest()[:8]})"
