"""The real server, in a folder of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import chdir
from pathlib import Path

import httpx
import uvicorn

from evobt.web.server import HOST, create_app

CLI = Path(__file__).resolve().parents[3] / "cli.py"
_CLIENT = {"timeout": 120, "trust_env": False, "verify": False}  # which loads no certificates


class RefusedError(Exception):
    """The error that the page would show."""


class App:
    """The server on a thread. While a test uses it, its folder must be the working one."""

    def __init__(self, folder):
        self.folder, self.port = folder, 0
        self.start()

    def start(self):
        """After `stop`, on the same port."""
        listener = socket.create_server((HOST, self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        with chdir(self.folder):
            config = uvicorn.Config(create_app(self.port), log_config=None, ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        self.http = httpx.Client(base_url=self.url, **_CLIENT)

    def stop(self):
        self.http.close()
        self._server.should_exit = True
        with chdir(self.folder):
            self._thread.join(60)

    def get(self, path, **query):
        return _result(self.http.get(f"/api/{path}", params=query))

    def post(self, path, body=None, **query):
        return _result(self.http.post(f"/api/{path}", json=body or {}, params=query))

    def choose(self, strategy=None, **bars):
        """What the next new tab starts from."""
        self.post(
            "choices", {"bars": bars} | ({"strategy": {"name": strategy}} if strategy else {})
        )

    def outcome(self, task):
        """Of a task, once it has ended."""

        def ended(tasks):
            return [each for each in tasks if each["id"] == task["id"] and not each["running"]]

        return ended(self.wait_for("tasks", ended))[0]

    def wait_for(self, path, done, **query):
        """The first answer that is `done`."""
        deadline = time.monotonic() + 120
        while not done(found := self.get(path, **query)):
            assert time.monotonic() < deadline, found
            time.sleep(0.05)
        return found


class AppProcess(App):
    """`evobt ui` itself, which costs some seconds to start."""

    def __init__(self, folder, environment):
        self.folder = folder
        self._log = folder.with_name(f"{folder.name}.log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, CLI, "ui", "--port", "0", "--no-browser"],
                cwd=folder,
                env=os.environ | environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        found = re.search(r"http://127\.0\.0\.1:(\d+)", self.process.stdout.readline())
        if not found:
            self.process.kill()
            raise RuntimeError(f"evobt ui did not start:\n{self.errors}")
        self.url, self.port = found[0], int(found[1])
        self.http = httpx.Client(base_url=self.url, **_CLIENT)

    @property
    def errors(self):
        """What it has written to standard error."""
        return self._log.read_text()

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


def bars(*series, universe=None, others=None, **more):
    """As a request has them, from names."""
    named = {key: {"name": name} for key, name in (others or {}).items()}
    listed = [{"name": name} for name in series]
    return {"series": listed, "universe": universe and {"name": universe}, "others": named, **more}


def _result(response):
    answer = response.raise_for_status().json()
    if answer["error"]:
        raise RefusedError(answer["error"])
    return answer["result"]
