"""A validation in its run's folder."""

from __future__ import annotations

import hashlib
import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ohlcv.support.errors import InputError
from optimizer.storage.folder import replace_files
from optimizer.storage.format import FORMAT, encode_json, read_json, written_now
from optimizer.storage.schema import persistent, read_run
from optimizer.storage.tables import BEST
from optimizer.storage.verdicts import EQUITY, RECORD, verdict_folder
from optimizer.validation.validate import Validation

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
    params = read_run(folder).params  # which says so if the run has gone
    if validation.member is not None:
        folder = verdict_folder(folder, validation.member)
        folder.mkdir(parents=True, exist_ok=True)
    with suppress(ValueError):  # a member has no best.json, and the user may have edited it
        best = read_json(folder / BEST)
        if isinstance(best, dict) and best.get("params") == params:
            files[BEST] = encode_json(best | {"verdict": validation.verdict})
    replace_files(folder, files)
    if EQUITY not in files:
        with suppress(OSError):
            (folder / EQUITY).unlink()


def read_validation(folder: str | os.PathLike[str]) -> Validation | None:
    """None if the run has not been validated."""
    path = Path(folder).expanduser() / RECORD
    if not path.exists():
        return None
    try:
        document = read_json(path)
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
        given.update(notices=persistent(evidence["notices"]), equity=equity)
        return Validation(**given)
    except (OSError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}. Validate the run again.") from None


def settled_verdict(folder: Path) -> tuple[str, int] | None:
    """A stored `edge` or `no edge`, with the permutations that its permutation test planned."""
    with suppress(InputError, LookupError, TypeError):
        stored = read_validation(folder)
        if stored and stored.luck and stored.verdict != "inconclusive":
            return stored.verdict, int(stored.luck["planned"])
    return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
