"""The two output streams. Standard output gets a command's result, and nothing else."""

import errno
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from evobt.api.hints import as_flag, spelling
from evobt.views.terminal import printable
from ohlcv.support.files import WINDOWS
from ohlcv.support.notices import logger, waiting

_LOG_INTERVAL = 5.0  # seconds between lines of progress


class _Console(Console):
    def on_broken_pipe(self) -> None:
        _discard(self.file)  # in place of ending the program

    def print(self, *objects: Any, **options: Any) -> None:
        with _reader_may_leave(self.file):
            super().print(*objects, **options)


def open_console(stream: TextIO) -> Console:
    """A console that reads no markup and leaves wrapping to the terminal."""
    return _Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Messages(logging.Handler):
    """Standard error: notices, each given once, progress and failures."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.console = open_console(sys.stderr)
        self.notices: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.notices:
            self.notices.append(text)
            self.say(text, label="Note: ", style="yellow")

    def say(self, text: str, *, label: str = "", style: str = "") -> None:
        self.console.print(Text.assemble((label, style), printable(text)))

    @contextmanager
    def progress(self, opening: str = "Preparing...") -> Iterator[Callable[[str, bool], None]]:
        """One live line. A log gets a plain line now and then, and every one that is important."""
        if self.console.is_interactive:
            with Live(Text(opening), console=self.console, transient=True) as live:
                yield lambda text, important: live.update(Text(text))
            return
        due = 0.0

        def log(text: str, important: bool) -> None:
            nonlocal due
            if important or time.monotonic() >= due:
                self.say(text)
                due = time.monotonic() + _LOG_INTERVAL

        yield log


class _WaitMessages(logging.Handler):
    """Why nothing seems to happen. Like progress, it is only for someone who watches."""

    def __init__(self, messages: Messages) -> None:
        super().__init__()
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        if self._messages.console.is_terminal:
            self._messages.say(record.getMessage())


@contextmanager
def working() -> Iterator[Messages]:
    """Show notices, and send whatever a strategy prints to standard error."""
    messages = Messages()
    logger.addHandler(messages)
    waits = _WaitMessages(messages)
    waiting.addHandler(waits)
    waiting.setLevel(logging.INFO)
    # A strategy file may configure logging, which would show each notice again.
    propagate, logger.propagate = logger.propagate, False
    try:
        with _descriptor_diverted(), redirect_stdout(sys.stderr), spelling(as_flag):
            yield messages
    finally:
        logger.propagate = propagate
        logger.removeHandler(messages)
        waiting.removeHandler(waits)
        waiting.setLevel(logging.NOTSET)


def print_lines(lines: Iterable[Text]) -> None:
    open_console(sys.stdout).print(Text("\n").join(lines))


def print_json(value: object) -> None:
    with _reader_may_leave(sys.stdout):
        print(json.dumps(value, indent=2, allow_nan=False), flush=True)


def escape_unencodable() -> None:
    """Let a console that is not UTF-8 show an escape for a character that it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")


@contextmanager
def _descriptor_diverted() -> Iterator[None]:
    """Compiled code and child processes write to descriptor 1, not to `sys.stdout`."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    try:
        os.dup2(2, 1)
        yield
    finally:
        with suppress(OSError):
            stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def _reader_may_leave(stream: object) -> Iterator[None]:
    """A closed pipe is no reason to drop a search. Windows calls it an invalid argument."""
    try:
        yield
    except OSError as error:
        if not (isinstance(error, BrokenPipeError) or (WINDOWS and error.errno == errno.EINVAL)):
            raise
        _discard(stream)


def _discard(stream: object) -> None:
    """Point a closed pipe at nothing, or Python would complain as it flushes it on exit."""
    if fileno := getattr(stream, "fileno", None):
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, fileno())
        os.close(nowhere)
