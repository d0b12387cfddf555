"""A validation in its run's folder."""

from __future__ import annotations

import hashlib
import io
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ohlcv.support.errors import InputError
from optimizer.pareto import FOLDER as MEMBERS
from optimizer.pareto import verdict_folder
from optimizer.storage.folder import replace_files
from optimizer.storage.format import FORMAT, cause_of, encode_json, written_now
from optimizer.storage.reading import StoredRun, lasting, read_run

if TYPE_CHECKING:
    from optimizer.validation.validate import Validation

RECORD = "validation.json"
EQUITY = "walk_forward.parquet"

_OWN_KEYS = ("format", "created", "equity_sha256")


def write_validation(validation: Validation, folder: Path) -> None:
    """Replace any earlier one. An OSError while the files are written leaves that one whole."""
    files: dict[str, bytes] = {}
    if validation.equity is not None:
        files[EQUITY] = validation.equity.to_frame("equity").to_parquet()
    files[RECORD] = encode_json(
        {
            "format": FORMAT,
            "created": written_now(),
            **validation.to_dict(),
            # Two files cannot be replaced as one, so the record says which curve is its own.
            "equity_sha256": _digest(files[EQUITY]) if EQUITY in files else None,
        }
    )
    if validation.member is not None:
        read_run(folder)  # which says so if the run has gone
        folder = verdict_folder(folder, validation.member)
        folder.mkdir(parents=True, exist_ok=True)
    best = _read_json(folder / "best.json")  # a member has none
    if best and best.get("params") == read_run(folder).params:  # else the user has edited it
        files["best.json"] = encode_json(best | {"verdict": validation.verdict})
    replace_files(folder, files)
    if EQUITY not in files:
        with suppress(OSError):
            (folder / EQUITY).unlink()


def read_validation(folder: str | os.PathLike[str]) -> Validation | None:
    """None if the run has not been validated."""
    from optimizer.validation.validate import Validation  # a stored verdict needs no search

    path = Path(folder).expanduser() / RECORD
    if not path.exists():
        return None
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise ValueError(f"it has format {document['format']}, which needs a newer evobt")
        equity = None
        if document["equity_sha256"] is not None:
            content = path.with_name(EQUITY).read_bytes()
            if _digest(content) != document["equity_sha256"]:
                raise ValueError(f"{EQUITY} is not its own")
            equity = pd.read_parquet(io.BytesIO(content))["equity"]
        evidence = {key: value for key, value in document.items() if key not in _OWN_KEYS}
        given: dict[str, Any] = {"seconds": 0.0, "search_seconds": 0.0, **evidence}
        given.update(notices=lasting(evidence["notices"]), equity=equity)
        return Validation(**given)
    except (OSError, KeyError, TypeError, ValueError, RecursionError) as error:
        cause = cause_of(error)
        raise InputError(f"Cannot read {path}: {cause}. Validate the run again.") from None


def stored_verdict(folder: Path) -> str | None:
    """The one word, if the run has a readable one."""
    verdict = (_read_json(folder / RECORD) or {}).get("verdict")
    return verdict if isinstance(verdict, str) else None


def member_verdicts(folder: Path) -> dict[str, str]:
    """Those of the front's other members that have been validated, by their numbers."""
    numbers = sorted(int(e.name) for e in (folder / MEMBERS).glob("*") if e.name.isdecimal())
    words = {str(number): stored_verdict(verdict_folder(folder, number)) for number in numbers}
    return {number: word for number, word in words.items() if word}


def settled_verdict(folder: Path) -> tuple[str, int] | None:
    """A stored `edge` or `no edge`, with the permutations that its luck test planned."""
    with suppress(InputError, LookupError, TypeError):
        stored = read_validation(folder)
        if stored and stored.luck and stored.verdict != "inconclusive":
            return stored.verdict, int(stored.luck["planned"])
    return None


def describe_verdict(run: StoredRun) -> str | None:
    """The word for people, from the validation of whichever member stands in the run."""
    word = stored_verdict(verdict_folder(run.folder, run.member))
    return f"{word}, on the search and not on this member" if word and run.member else word


def _read_json(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, RecursionError):
        document = json.loads(path.read_bytes())
        encode_json(document)  # which refuses NaN
        return document if isinstance(document, dict) else None
    return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
