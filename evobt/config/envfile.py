"""Reading and changing the known keys of a `.env` file, with python-dotenv.

The file may hold other programs' secrets, so nothing else leaves this module: a message gives a
line's number, and at most a key that resembles a known one.
"""

import io
import os
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from dotenv import set_key
from dotenv.parser import Binding, parse_stream
from dotenv.variables import parse_variables

from ohlcv.support.errors import InputError
from ohlcv.support.files import atomic_write, decode, read_text, write_errors
from ohlcv.support.notices import notify

# Keys with none of these, such as DATA_DIR, have words that other programs' keys have too.
PREFIXES = ("EVOBT_", "BACKTEST_", "GA_", "USE_")

_FIRST_WORD = re.compile(r"""\s*(?:(?i:export|set)\s+|\$env:)?["']?([\w.-]*)""")
_CURLY_QUOTES = re.compile("[\u201c\u2018](.*)[\u201d\u2019]")
_QUOTED = re.compile(r"""\s*(["'])(.*?)\1\s*(#.*)?$""")
_COMMENT = re.compile(r"""(?:\s*"[^"]*"|\s*'[^']*')?.*?(\s+#.*)""")
_BARE = re.compile(r"[\w.,:/+@-]*", re.ASCII)
_SPECIAL = re.compile("[\"'$\u2018\u2019\u201c\u201d]|\\\\$")
_BLANK = "#\0"  # marks an empty line as a comment, since `set_key` drops those above its key


class Entry(NamedTuple):
    value: str
    origin: str  # as a message names it


def read_env_file(path: Path, keys: Collection[str]) -> dict[str, Entry]:
    """The known keys that the file gives a value. The last of several lines counts."""
    if not path.is_file():  # a folder of that name is usually a virtual environment
        return {}
    entries: dict[str, Entry] = {}
    defined: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        if binding.key is None and not binding.error:
            continue
        numbered = enumerate(binding.original.string.split("\n"), binding.original.line)
        lines = [(number, text) for number, text in numbered if text.strip()]
        if binding.key is None or binding.value is None:
            _reject(path, lines, keys)
            continue
        key, origin = binding.key.upper(), f"line {lines[0][0]} of {path}"
        if key not in keys:
            warn_if_near(binding.key, origin, keys)
            defined[binding.key] = _expand(binding.value, defined)
            # A quote left open takes in the lines after it.
            if any(_first_word(text).upper() in keys for _, text in lines[1:]):
                _reject(path, lines, keys)
        elif len(lines) > 1:
            _reject(path, lines, keys)
        else:
            value = defined[binding.key] = _expand(_as_written(binding), defined).strip()
            earlier = entries.pop(key, None)
            if earlier and earlier.value != value:
                notify(f"{key} is set twice. The value on {origin} counts.")
            if value:
                entries[key] = Entry(value, origin)
    return entries


def check_value(key: str, value: str) -> None:
    """Refuse what could end the line or name another variable. No message repeats the value."""
    if not value.isprintable() or _SPECIAL.search(value):
        raise InputError(
            f"{key} must be one line of plain text, with no quote, no $ and no \\ at its end. "
            "Type it again."
        )


def save_values(path: Path, values: Mapping[str, str]) -> None:
    """All or none, keeping the file's encoding and line ends. An empty value unsets its key."""
    for key, value in values.items():
        check_value(key, value)
    try:
        # A new file is for its owner alone, since it may hold the API key.
        with write_errors(path, "Nothing was saved."), atomic_write(path, mode=0o600) as scratch:
            text, encoding = decode(path.read_bytes() if path.exists() else b"")
            lines = (_BLANK + s if s.isspace() else s for s in io.StringIO(text, newline=None))
            scratch.write_text("".join(lines), "utf-8")
            for key, value in values.items():
                _set_value(scratch, key, value)
            ending = re.search(r"\r\n?|\n", text)
            changed = scratch.read_text("utf-8").replace(_BLANK, "")
            scratch.write_text(changed, encoding, newline=ending and ending[0])
            if path.exists():
                _copy_permissions(path, scratch)
    except UnicodeError:
        raise InputError(f"{path} has an encoding that will not do. Save it as UTF-8.") from None


def warn_if_near(key: str, origin: str, keys: Collection[str]) -> None:
    if meant := _nearest(key, keys):
        notify(f"{key} ({origin}) is not a setting, and is ignored. Did you mean {meant}?")


def _nearest(word: str, keys: Collection[str]) -> str | None:
    """The key that a word misspells or cuts short, or gives with no prefix or the wrong one."""
    name = re.sub(r"[.-]", "_", word.upper())
    stems = {key.partition("_")[2] if key.startswith(PREFIXES) else key: key for key in keys}
    prefix, _, rest = name.partition("_")
    # Many programs have a USE_DATA or a USE_CUDA, so that prefix is no sign of a setting.
    ours = prefix != "USE" and f"{prefix}_" in PREFIXES
    if meant := stems.get(name) or (ours and stems.get(rest)):
        return meant

    def likeness(stem: str) -> float:
        key = stems[stem]
        words = zip(name.split("_"), key.split("_"), strict=False)
        shortened = ours and len(rest) >= 3 and all(full.startswith(cut) for cut, full in words)
        if shortened or name.replace("_", "") == key.replace("_", ""):
            return 1.0
        # A shared prefix says little, so it is left out.
        pair = (rest, stem) if stem != key and key.startswith(f"{prefix}_") else (name, key)
        slip = len(name) == len(key) and sorted(name) == sorted(key)
        return 0.9 if slip else SequenceMatcher(None, *pair).ratio()

    best = max(stems, key=likeness)
    return stems[best] if likeness(best) >= 0.8 else None


def _first_word(line: str) -> str:
    found = _FIRST_WORD.match(line)
    return found[1] if found else ""


def _reject(path: Path, lines: list[tuple[int, str]], keys: Collection[str]) -> None:
    """Stop if a setting would be lost with these lines. Otherwise they are another program's."""
    problem = f"Line {lines[0][0]} of {path} cannot be read"
    remedy = "Write KEY=value on one line, with any quotes closed."
    for _, text in lines:
        if key := _nearest(_first_word(text), keys):
            raise InputError(f"{problem}, so {key} would be lost. {remedy}")
    notify(f"{problem}, and is ignored. {remedy}")


def _as_written(binding: Binding) -> str:
    """The value with its backslashes kept, since in a setting they separate Windows folders."""
    if quoted := _QUOTED.match(binding.original.string.partition("=")[2]):
        return quoted[2]
    value = binding.value or ""
    return curly[1] if (curly := _CURLY_QUOTES.fullmatch(value)) else value


def _set_value(path: Path, key: str, value: str) -> None:
    """Keep the key's spelling, its `export` and its comment, which `set_key` alone would drop."""
    bindings = parse_stream(io.StringIO(path.read_text("utf-8")))
    lines = {b.key: b.original.string.strip() for b in bindings if b.key and b.key.upper() == key}
    # Quoted here, since `set_key` would double the backslashes that `_as_written` keeps.
    written = value if _BARE.fullmatch(value) else f"'{value}'"
    for name, line in (lines or ({key: ""} if value else {})).items():
        comment = _COMMENT.fullmatch(line.partition("=")[2])
        text = (written or "''") + comment[1] if comment else written
        set_key(path, name, text, quote_mode="never", export=line.startswith("export "))


def _copy_permissions(source: Path, target: Path) -> None:
    if not os.access(source, os.W_OK):
        raise PermissionError(0, "it is read-only")
    status = source.stat()
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(target, status.st_uid, status.st_gid)
    target.chmod(status.st_mode)


def _expand(value: str, defined: dict[str, str]) -> str:
    variables = {**defined, **os.environ}
    return "".join(part.resolve(variables) for part in parse_variables(value))
