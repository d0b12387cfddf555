"""Where a run keeps its validations, and what can be read of them without the evidence."""

from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from optimizer.storage.folder import replace_files
from optimizer.storage.format import Record, encode_json
from optimizer.storage.schema import RunRecord

RECORD = "validation.json"
EQUITY = "walk_forward.parquet"
SEEDS = "validation_seeds.json"
MONITOR = "monitor.html"
MEMBERS = "members"


class _Verdict(Record):
    verdict: str


class Draw(NamedTuple):
    """What a validation is free to choose. Each is another chance of a good verdict."""

    seed: int
    train: str | None = None  # these two are of a refit schedule
    step: str | None = None


class _Drawn(Record):
    seed: int
    train: str | None = None
    step: str | None = None


class _Seeded(Record):
    options: _Drawn


class _Seeds(Record):
    seeds: list[int]  # of the validations with no schedule
    schedules: list[_Drawn] = Field(default=[])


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


def inherited_verdict(run: RunRecord) -> str | None:
    """That on the search which a refit repeats, until the refit has a verdict of its own."""
    evidence = run.refit and run.refit.evidence
    judged = stored_verdict(verdict_folder(run.folder, run.member))
    return evidence.verdict if evidence and not judged else None


def broken_since(run: RunRecord) -> str | None:
    """When `monitor` called the runs before a refit broken, unless it has been validated since."""
    broken = run.refit and run.refit.broken
    return broken.at if broken and inherited_verdict(run) else None


def has_edge(run: RunRecord) -> bool:
    """Whether a verdict of edge stands for this very winner."""
    word = inherited_verdict(run) or stored_verdict(run.folder)
    return word == "edge" and not run.member and not broken_since(run)


def describe_verdict(run: RunRecord) -> str | None:
    """The word for people, from the validation of whichever member stands in the run."""
    if word := inherited_verdict(run):
        at = broken_since(run)
        broken = f", but monitor has called it broken since {at}" if at else ""
        return f"{word}, on the search that this refit repeats{broken}"
    word = stored_verdict(verdict_folder(run.folder, run.member))
    return f"{word}, on the search and not on this member" if word and run.member else word


def draws_tried(folder: Path) -> set[Draw]:
    """Those of a run's validations."""
    listed, last = _Seeds.read_if_valid(folder / SEEDS), _Seeded.read_if_valid(folder / RECORD)
    # The stored verdict's is all that is known if the list is lost.
    drawn = [*(listed.schedules if listed else ()), *([last.options] if last else ())]
    plain = map(Draw, listed.seeds if listed else ())
    return {*plain, *(Draw(each.seed, each.train, each.step) for each in drawn)}


def remember_draw(folder: Path, draw: Draw) -> None:
    """Before the searches, since a validation that looks bad can be interrupted."""
    draws = draws_tried(folder) | {draw}
    document: dict[str, object] = {"seeds": sorted(each.seed for each in draws if not each.step)}
    if schedules := [each._asdict() for each in sorted(draws, key=str) if each.step]:
        document["schedules"] = schedules
    replace_files(folder, {SEEDS: encode_json(document)})
