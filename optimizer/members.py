"""A member of a run's front in the winner's place, and what must then be said of it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ohlcv.notices import notify
from optimizer.front import Front, needed, read_front
from optimizer.run import candidate_notices, replay_on

if TYPE_CHECKING:
    from optimizer.store.reading import StoredRun
    from optimizer.study import Study

FOLDER = "members"


def stored_member(run: StoredRun, number: int | None) -> StoredRun:
    """The run with this member's `params`. Its `record` is still about the winner."""
    front = None if number is None else needed(read_front(run.folder, run.record))
    if front is None or number is None or not _is_other(front, number):
        return run
    notices = tuple(text for text in run.notices if text not in run.winner_notices)
    return replace(run, params=front.member(number).params, member=number, notices=notices)


def studied_member(study: Study, front: Front | None, number: int) -> Study:
    if not _is_other(front := needed(front), number):
        return study
    member = front.member(number)
    individual = study.rules.encode(member.params)
    for notice in candidate_notices(replay_on(study, individual), member.number):
        notify(notice)
    return replace(study, winner=individual, member=member.number)


def verdict_folder(run: Path, member: int | None) -> Path:
    """Where a validation is stored. A member's never replaces the winner's."""
    return run if member is None else run / FOLDER / str(member)


def name_candidate(member: int | None) -> str:
    """To begin a sentence on the figures of a validation."""
    return "The run's own winner" if member is None else f"Member {member}"


def caveats(study: Study) -> list[str]:
    """What a verdict on a search with several aims does not say by itself."""
    first, *further = study.options.aim_names
    said = []
    if study.member is not None:
        said.append(
            f"This verdict is on the search, not on member {study.member}: the luck test and the "
            "walk-forward trade the winner that the rule picks from each front. Only the held-out "
            "figures and their intervals, the deflated Sharpe ratio and the fragility are the "
            "member's own, and none of them allows for a choice made by held-out figures."
        )
    if further:
        said.append(f"Searches with several aims are compared by their winners' {first}.")
    return said


def _is_other(front: Front, number: int) -> bool:
    """Whether it is not the winner, which the user is then told."""
    if other := front.member(number).number != front.winner:
        notify(
            f"This is member {number} of the front, not its winner, member {front.winner}. Choose "
            "by the training figures: held-out figures are no test of a member that they picked."
        )
    return other
