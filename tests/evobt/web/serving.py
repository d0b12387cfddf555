"""A real `evobt ui` process, in a folder of its own."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

CLI = Path(__file__).resolve().parents[3] / "cli.py"


class RefusedError(Exception):
    """The error that the page would show."""


class App:
    def __init__(self, folder, *, environment=None):
        self.folder = folder
        self._log = folder.with_name(f"{folder.name}.log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, CLI, "ui", "--port", "0", "--no-browser"],
                cwd=folder,
                env=os.environ | (environment or {}),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        found = re.search(r"http://127\.0\.0\.1:(\d+)", self.process.stdout.readline())
        if not found:
            self.process.kill()
            raise RuntimeError(f"evobt ui did not start:\n{self.errors}")
        self.url, self.port = found[0], int(found[1])
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    @property
    def errors(self):
        """What it has written to standard error."""
        return self._log.read_text()

    def get(self, path, **query):
        return _result(self.http.get(f"/api/{path}", params=query))

    def post(self, path, body=None):
        return _result(self.http.post(f"/api/{path}", json=body or {}))

    def wait_for(self, path, done, **query):
        """The first answer that is `done`."""
        deadline = time.monotonic() + 120
        while not done(found := self.get(path, **query)):
            assert time.monotonic() < deadline, found
            time.sleep(0.05)
        return found

    def stop(self):
        """As Ctrl-C does. Gives the exit status."""
        self.http.close()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM if os.name == "nt" else signal.SIGINT)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()


def _result(response):
    answer = response.raise_for_status().json()
    if answer["error"]:
        raise RefusedError(answer["error"])
    return answer["result"]
