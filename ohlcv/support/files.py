"""Reading text, writing a file atomically, and quoting for the shell, on Windows too."""

import os
import re
import secrets
import shlex
import subprocess
import sys
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from ohlcv.support.errors import InputError

WINDOWS = sys.platform == "win32"

_WINDOWS_ATTEMPTS = 6  # over two seconds
_SPECIAL = re.compile(r"[&|<>^(){},;@#']")  # to cmd or to PowerShell, outside quotes


def decode(raw: bytes, *, code_pages: Sequence[str] = ("cp1252",)) -> tuple[str, str]:
    """The text without its byte order mark, and its codec. UnicodeError if it is not text.

    Name few code pages: among many, a short text is often taken for the wrong one.
    """
    wide = b"\0" in raw or raw.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    if not wide:  # Valid UTF-8 needs no guess, and a guess can garble it.
        with suppress(UnicodeDecodeError):
            return raw.decode("utf_8_sig"), "utf_8_sig" if raw.startswith(BOM_UTF8) else "utf_8"
    from charset_normalizer import from_bytes

    allowed = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"] if wide else list(code_pages)
    mess = 0.2 if len(allowed) > 1 else inf  # the share of odd characters that rules a codec out
    match = from_bytes(raw, threshold=mess, cp_isolation=allowed, preemptive_behaviour=False).best()
    if match is None:
        raise UnicodeError("it is not text, or it mixes encodings")
    return str(match), match.encoding


def read_text(path: Path) -> str:
    """A small file that a user edits by hand, with plain line ends."""
    try:
        text, _ = decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not text, or mixes encodings. Save it again as UTF-8.")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def atomic_write(path: Path, *, mode: int = 0o666) -> Iterator[Path]:
    """An empty scratch file to fill, which then replaces `path` in one step.

    After a crash or a power cut, `path` is the old file or the new. A link stays a link. The
    scratch file keeps the suffix, which pandas reads. Its permissions are `mode` less the umask.
    """
    target = path.resolve()
    scratch = target.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        scratch.touch(mode, exist_ok=False)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        move_into_place(scratch, target)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def write_errors(path: Path, advice: str = "Make room, or name another file.") -> Iterator[None]:
    """Turn a failure to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {advice}") from None


def move_into_place(draft: Path, target: Path) -> None:
    """`draft.replace(target)`. Windows refuses while a reader or a virus scanner has one open."""
    if not WINDOWS:
        draft.replace(target)
        return
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    Retrying(
        retry=retry_if_exception_type(PermissionError),
        stop=stop_after_attempt(_WINDOWS_ATTEMPTS),
        wait=wait_exponential(multiplier=0.01, exp_base=4, max=1),
        reraise=True,
    )(draft.replace, target)


def shell_words(words: Iterable[str]) -> str:
    """The words as one would type them into this system's shell."""
    return " ".join(map(_quote_for_windows, words)) if WINDOWS else shlex.join(words)


def _quote_for_windows(word: str) -> str:
    if " " in word or not _SPECIAL.search(word):
        return subprocess.list2cmdline([word])
    # It quotes only a word with a space, so lend it one.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]
