"""Advice in the user's terms: commands to paste, options by their names, and failures."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ohlcv.support.errors import EvobtError
from ohlcv.support.files import shell_words

Spelling = Callable[[str, object], str]

_OF_LOAD = ("timeframe", "tz", "stamps", "session_close")  # which no other function takes
_FLAGS = {"start": "--from", "end": "--to", "others": "--with"}


def as_flag(option: str, value: object = None) -> str:
    flag = _FLAGS.get(option, f"--{option.replace('_', '-')}")
    if option == "spread" and isinstance(value, str):  # a shell would redirect to <SPREAD>
        value = shell_words([value])
    return flag if value is None or value is True else f"{flag} {value}"


def _as_keyword(option: str, value: object = None) -> str:
    if option == "spread":  # an instrument's key
        return f"instruments={ {'*': {option: value}}!r}"
    if option == "spread_unit":
        return f"the key {option!r}" + (f" at {value}" if value else "")
    keyword = f"{option}={'' if value is None else repr(value)}"
    return f"load({keyword})" if option in _OF_LOAD else keyword


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=_as_keyword)


def spell(option: str, value: object = None) -> str:
    """An option, and perhaps its value, as the user gives it: a keyword, a flag or a label."""
    return _spelling.get()(option, value)


@contextmanager
def spelling(how: Spelling) -> Iterator[None]:
    """For a front end to put around its calls."""
    token = _spelling.set(how)
    try:
        yield
    finally:
        _spelling.reset(token)


def explain_failure(error: BaseException) -> str | None:
    """The message for an expected failure. None for anything else, which is a bug."""
    if isinstance(error, EvobtError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Check the path and its rights."
    if isinstance(error, MemoryError):
        return "Out of memory. Use a smaller population or fewer bars."
    return None


def command_line(*words: str) -> str:
    """A command that can be pasted into the shell that the user is in."""
    return f"{program()} {shell_words(words)}"


def program() -> str:
    """The words that started this program."""
    script = Path(sys.argv[0])
    if script.name == "cli.py":
        return shell_words([_python(), sys.argv[0]])
    if script.parts[-2:] == ("evobt", "__main__.py"):
        return shell_words([_python(), "-m", "evobt"])
    if script.stem == "evobt" and not shutil.which("evobt"):
        return shell_words([sys.argv[0]])
    return "evobt"


def _python() -> str:
    """`python`, unless that would start another one, as it does where `.venv` is not activated."""
    running, found = Path(sys.executable), shutil.which("python")
    if found and Path(found).parent == running.parent:
        return "python"
    if Path.cwd() in running.parent.parents:
        return str(running.relative_to(Path.cwd()))
    return str(running)
