"""A search's checkpoints: each a segment of new trials, and a header that seals it.

A header holds the checksums of itself, of its segment and of the header before. So the valid
checkpoints are an unbroken chain from the first, and no file is ever written twice.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, NamedTuple

import numpy as np

from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.ga.algorithm import GeneticSearch, State
from optimizer.ga.trials import Batch, join
from optimizer.storage.folder import PLAN, RUN, is_locked, remove_scratch, replace_files
from optimizer.storage.format import DamageError, seal, unseal

CHECKPOINTS = "checkpoints"

_SHARE = 0.02  # of the time that checkpoints may take, going by the last one
# The pause also grows with the search, so that a long one makes few files.
_MIN_PAUSE, _USUAL_PAUSE, _PAUSE_BY_AGE = 1.0, 60.0, 0.02


class Saved(NamedTuple):
    state: State
    notes: dict[str, Any]  # as they were given to `save`


@dataclass(frozen=True)
class RunState:
    """How far a run is. The figures are those of its last checkpoint."""

    state: Literal["running", "interrupted", "finished"]
    generation: int = 0
    evaluations: int = 0
    best: float | None = None  # on the training bars


def state_of(folder: Path) -> RunState | None:
    """None if the folder holds no run. Only one small file is read."""
    state: Literal["running", "interrupted", "finished"] = "finished"
    if not (folder / RUN).exists():
        if not (folder / PLAN).exists():
            return None
        state = "running" if is_locked(folder) else "interrupted"
    for path in sorted((folder / CHECKPOINTS).glob("*.json"), reverse=True):
        with suppress(InputError):
            header = unseal(path)
            return RunState(state, header["generation"], header["evaluations"], header["best"])
    return RunState(state)


class Checkpoints:
    """Whoever uses this holds the run's lock."""

    def __init__(self, run: Path) -> None:
        self._folder = run / CHECKPOINTS
        # Changed as one, so that Ctrl-C cannot part them: the number, header and generation.
        self._last: tuple[int, str | None, int] = 0, None, 0
        self._prepared = False
        self._due = perf_counter() + _MIN_PAUSE

    @property
    def due(self) -> bool:
        return perf_counter() >= self._due

    def save(self, algorithm: GeneticSearch, notes: Mapping[str, Any]) -> None:
        """Add what is new, if anything is. The search must be between two generations."""
        number, previous, generation = self._last
        if not (batches := algorithm.trials.generations[generation:]):
            return
        began = perf_counter()
        try:
            self._prepare()
            segment = _encode(batches, algorithm.state())
            reached = generation + len(batches)
            header = seal(
                {
                    "generation": reached,
                    "evaluations": len(algorithm.trials),
                    "best": algorithm.trials.best_score,
                    "notes": notes,
                    "piece": sha256(segment).hexdigest(),
                    "previous": previous,
                }
            )
            header_path, segment_path = self._paths(number + 1)
            replace_files(self._folder, {segment_path.name: segment, header_path.name: header})
            self._last = number + 1, json.loads(header)["sha256"], reached
        finally:
            now = perf_counter()
            usual = min(max(_MIN_PAUSE, _PAUSE_BY_AGE * algorithm.seconds), _USUAL_PAUSE)
            self._due = now + max(usual, (now - began) / _SHARE)

    def load(self) -> Saved | None:
        """The last valid checkpoint, from which `save` then goes on."""
        trials: list[Batch] = []
        last = None
        for number in count(1):
            path, segment_path = self._paths(number)
            if not path.exists() and not any(self._after(number)):
                break  # a segment with no header is a checkpoint that was cut short
            try:
                header = unseal(path)
                if header["previous"] != self._last[1]:
                    raise DamageError("it follows another checkpoint")
                path = segment_path
                if sha256(segment := path.read_bytes()).hexdigest() != header["piece"]:
                    raise DamageError("its checksum is wrong")
            except (OSError, DamageError):
                start = f"after generation {len(trials):,}" if trials else "from its start"
                fault = "damaged" if path.exists() else "missing"
                notify(f"{path} is {fault}, so the search goes on {start}, to the same result.")
                break
            with np.load(io.BytesIO(segment), allow_pickle=False) as arrays:
                batch = Batch(**{name: arrays[name] for name in Batch._fields})
                trials += batch.split(np.diff(arrays["ends"], prepend=0).tolist())
                population = Batch(*(arrays[f"population_{name}"] for name in Batch._fields))
                state = State(json.loads(arrays["state"].tobytes()), population, trials)
            last = Saved(state, header["notes"])
            self._last = number, header["sha256"], len(trials)
        return last

    def _prepare(self) -> None:
        """Make the folder, or clear it of what follows the last valid checkpoint."""
        if not self._prepared:
            self._folder.mkdir(exist_ok=True)
            remove_scratch(self._folder)
            for path in list(self._after(self._last[0])):
                path.unlink()
            self._prepared = True

    def _after(self, number: int) -> Iterator[Path]:
        files = self._folder.glob("*.*")
        return (path for path in files if path.stem.isdecimal() and int(path.stem) > number)

    def _paths(self, number: int) -> tuple[Path, Path]:
        return self._folder / f"{number:06}.json", self._folder / f"{number:06}.npz"


def _encode(batches: list[Batch], state: State) -> bytes:
    arrays: dict[str, Any] = join(batches)._asdict()
    arrays["ends"] = np.cumsum([len(batch.values) for batch in batches])
    arrays |= {f"population_{name}": part for name, part in state.population._asdict().items()}
    arrays["state"] = np.frombuffer(json.dumps(state.scalars).encode(), dtype=np.uint8)
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()
