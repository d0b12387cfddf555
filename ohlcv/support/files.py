"""What Windows does differently."""

import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

WINDOWS = sys.platform == "win32"

_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)  # seconds
_SPECIAL = re.compile(r"[&|<>^(){},;@#']")  # to cmd or to PowerShell, outside quotes


def move_into_place(draft: Path, target: Path) -> None:
    """`draft.replace(target)`. Windows refuses while a reader or a virus scanner has one open."""
    for pause in _PAUSES if WINDOWS else ():
        try:
            draft.replace(target)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    draft.replace(target)


def shell_words(words: Iterable[str]) -> str:
    """The words as one would type them into this system's shell."""
    return " ".join(map(_quote_for_windows, words)) if WINDOWS else shlex.join(words)


def _quote_for_windows(word: str) -> str:
    if " " in word or not _SPECIAL.search(word):
        return subprocess.list2cmdline([word])
    # It quotes only a word with a space, so lend it one.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]
