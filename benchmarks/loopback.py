"""A real Ray cluster that stays on this machine's loopback, for the tests and the benchmark.

`ray start --head` will not do. Even with no dashboard and no usage reporting, it starts a process
that asks three clouds' metadata addresses where it is running. So each node starts from Ray's own
class, less that process: `python -m benchmarks.loopback FOLDER [HEAD]`.
"""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil

ROOT = Path(__file__).resolve().parent.parent
TOKEN = secrets.token_hex(32)  # a process reads it once, so its clusters share it
NAME = "LOOPBACK_NODE"  # the variable that tells a node's workers its name


class Cluster:
    """Nodes of one core each. The first is the head."""

    def __init__(self, folder: str) -> None:
        self.address = ""
        self._folder = folder
        self._nodes: dict[str, subprocess.Popen[str]] = {}

    def add(self, name: str) -> None:
        environment = os.environ | {
            NAME: name,
            "PYTHONPATH": str(ROOT),
            "RAY_USAGE_STATS_ENABLED": "0",
            # On any system: listen on loopback alone, and look up no route to a public address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self._nodes[name] = node = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.loopback", self._folder, *self.address.split()],
            cwd=self._folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert node.stdout
        self.address = node.stdout.readline().strip()
        if not self.address:
            raise RuntimeError(f"The node {name} did not start.")

    def kill(self, name: str) -> None:
        """As a power cut would."""
        with self._nodes.pop(name) as node:
            root = psutil.Process(node.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def close(self) -> None:
        for name in reversed(list(self._nodes)):
            self.kill(name)


@contextmanager
def open_cluster(*names: str) -> Iterator[Cluster]:
    """Ray must not have been imported without a token: it reads its settings once."""
    with (
        patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=TOKEN),
        # A socket's path must be short.
        TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder,
    ):
        cluster = Cluster(folder)
        try:
            for name in names:
                cluster.add(name)
            yield cluster
        finally:
            cluster.close()


def _serve(folder: str, head: str | None = None) -> None:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class Quiet(Node):
        def start_api_server(self, **_: object) -> None:
            self._webui_url = None

    # A dead node is noticed in two seconds.
    haste = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 400}
    settings = RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head,
        temp_dir=folder,
        num_cpus=1,
        num_gpus=0,
        resources={"TPU": 0},  # where there is one, Ray asks a metadata address about it
        object_store_memory=100 << 20,
        min_worker_port=0,
        max_worker_port=0,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config={} if head else haste,
    )
    node = Quiet(settings, head=head is None)
    print(node.gcs_address, flush=True)
    sys.stdin.read()  # it closes when the parent ends, however it ends


if __name__ == "__main__":
    _serve(*sys.argv[1:])
