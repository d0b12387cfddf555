"""Commands written out, so that the user can paste them into the shell that they are in."""

import shutil
import sys
from pathlib import Path

from ohlcv.support.files import shell_words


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


def command_line(*words: str) -> str:
    return f"{program()} {shell_words(words)}"


def _python() -> str:
    """`python`, unless that would start another one, as it does where `.venv` is not activated."""
    running, found = Path(sys.executable), shutil.which("python")
    if found and Path(found).parent == running.parent:
        return "python"
    if Path.cwd() in running.parent.parents:
        return str(running.relative_to(Path.cwd()))
    return str(running)
