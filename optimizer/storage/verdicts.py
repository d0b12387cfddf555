"""Where a run keeps its validations, and what can be read of them without the evidence."""

from pathlib import Path

from optimizer.storage.folder import replace_files
from optimizer.storage.format import Record, encode_json
from optimizer.storage.schema import RunRecord

RECORD = "validation.json"
EQUITY = "walk_forward.parquet"
SEEDS = "validation_seeds.json"
MEMBERS = "members"


class _Verdict(Record):
    verdict: str


class _Seed(Record):
    seed: int


class _Seeded(Record):
    options: _Seed


class _Seeds(Record):
    seeds: list[int]


def verdict_folder(run: Path, member: int | None) -> Path:
    """Where a validation is stored. A member's never replaces the winner's."""
    return run if member is None else run / MEMBERS / str(member)


def stored_verdict(folder: Path) -> str | None:
    """The one word, if the run has a readable one."""
    stored = _Verdict.read_if_valid(folder / RECORD)
    return stored.verdict if stored else None


def member_verdicts(folder: Path) -> dict[str, str]:
    """Those of the front's other members that have been validated, by their numbers."""
    numbers = sorted(int(e.name) for e in (folder / MEMBERS).glob("*") if e.name.isdecimal())
    words = {str(number): stored_verdict(verdict_folder(folder, number)) for number in numbers}
    return {number: word for number, word in words.items() if word}


def describe_verdict(run: RunRecord) -> str | None:
    """The word for people, from the validation of whichever member stands in the run."""
    word = stored_verdict(verdict_folder(run.folder, run.member))
    return f"{word}, on the search and not on this member" if word and run.member else word


def seeds_tried(folder: Path) -> set[int]:
    """The seeds of a run's validations. Each is a draw at a verdict, so each is counted."""
    listed, last = _Seeds.read_if_valid(folder / SEEDS), _Seeded.read_if_valid(folder / RECORD)
    # The stored verdict's seed is all that is known if the list is lost.
    return {*(listed.seeds if listed else ()), *([last.options.seed] if last else ())}


def remember_seed(folder: Path, seed: int) -> None:
    """Before the searches, since a validation that looks bad can be interrupted."""
    replace_files(folder, {SEEDS: encode_json({"seeds": sorted(seeds_tried(folder) | {seed})})})
