"""The front of a search with several aims, as users see it and as a run's folder holds it.

A member of a run's front in the winner's place, and what must then be said of it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backtest.metrics import METRICS, format_metric
from features.genes.domain import Param
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer import options
from optimizer.objectives.constraints import COLUMN
from optimizer.storage.format import damaged_result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from optimizer.ga.trials import Trials
    from strategy.rules import Rules
if TYPE_CHECKING:
    from optimizer.storage.reading import StoredRun
    from optimizer.study import Study

FILE = "front.json"
RULE = (
    "No candidate beats a member in one aim without losing to it in another. The winner is the "
    "member whose weakest aim is strongest, on a scale from the front's worst to its best."
)


@dataclass(frozen=True, kw_only=True)
class Member:
    """Its figures are those of the training bars."""

    number: int  # from 1
    params: Mapping[str, Param]
    scores: tuple[float, ...]  # one for each aim
    trades: int  # on all symbols together


@dataclass(frozen=True, kw_only=True)
class Front:
    """The qualifying trials that no other dominates, from the best in the first aim down."""

    aims: tuple[str, ...]
    winner: int  # its number
    members: tuple[Member, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.members)

    def member(self, number: int) -> Member:
        return self.members[options.whole("member", number, 1, len(self)) - 1]

    def to_dict(self) -> dict[str, Any]:
        members = [
            {"member": m.number, "scores": [*m.scores], "trades": m.trades, "params": {**m.params}}
            for m in self.members
        ]
        return {"aims": list(self.aims), "winner": self.winner, "members": members}

    def to_frame(self) -> pd.DataFrame:
        """A row for each member, with a column for each aim and a `param_NAME` for each gene."""
        index = pd.RangeIndex(1, len(self) + 1, name="member")
        scores = pd.DataFrame([m.scores for m in self.members], index, list(self.aims))
        params = pd.DataFrame([{**m.params} for m in self.members], index).add_prefix("param_")
        return scores.assign(trades=[m.trades for m in self.members]).join(params)

    def plot(self, *, x: int = 1, y: int = 0) -> Figure:
        """The members by two of the aims, which `x` and `y` count from 0."""
        from optimizer.plots.notebook import plot_front

        last = len(self.aims) - 1
        return plot_front(self, options.whole("x", x, 0, last), options.whole("y", y, 0, last))

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import front_html

        return front_html(self)


def front_of(trials: Trials, rules: Rules) -> Front | None:
    """None with one aim. Some trial must qualify."""
    objective, (values, metrics, scores) = trials.objective, trials.front
    if len(objective.aims) == 1:
        return None
    trades = metrics[..., COLUMN["trades"]].sum(axis=0)
    members = (
        Member(
            number=row + 1,
            params=rules.decode(values[row]),
            scores=tuple(scores[row].tolist()),
            trades=int(trades[row]),
        )
        for row in range(len(values))
    )
    names = tuple(str(each.aim) for each in objective.aims)
    return Front(aims=names, winner=objective.pick(scores) + 1, members=tuple(members))


def front_rows(front: Front, most: int) -> list[list[str]]:
    """Headings, and then at most so many members: the ends, the winner and some between."""
    shown = set(range(1, len(front) + 1))
    if len(front) > most:
        shown = {*np.linspace(1, len(front), most - 1).round().astype(int).tolist(), front.winner}
    counted = "trades" not in front.aims
    labels = [METRICS[aim].label if aim in METRICS else aim for aim in front.aims]
    rows = [
        [
            f"{member.number}{' (winner)' * (member.number == front.winner)}",
            *map(format_metric, front.aims, member.scores),
            *[f"{member.trades:,}"] * counted,
        ]
        for member in map(front.member, sorted(shown))
    ]
    return [["Member", *labels, *["Trades"] * counted], *rows]


def needed(front: Front | None) -> Front:
    if front is None:
        raise InputError(
            "This run had one aim, so it has no front to pick a member from. Leave out the member, "
            "or search again with several objectives."
        )
    return front


def read_front(folder: Path, record: Mapping[str, Any]) -> Front | None:
    """None if the run had one aim. `record` is its run.json."""
    if not isinstance(record["settings"].get("objective"), list):
        return None
    path = folder / FILE
    try:
        stored = json.loads(path.read_bytes())
        aims, members = tuple(map(str, stored["aims"])), enumerate(stored["members"], 1)
        front = Front(
            aims=aims,
            winner=stored["winner"],
            members=tuple(_parse(number, each, len(aims)) for number, each in members),
        )
        winner = front.member(front.winner).params
        if winner != record["params"]:
            raise ValueError("its winner is not the run's")
        if any(member.params.keys() != winner.keys() for member in front.members):
            raise ValueError("a member has other genes than the winner")
    except (OSError, InputError, LookupError, TypeError, ValueError, ArithmeticError):
        raise damaged_result(path) from None
    return front


def _parse(number: int, stored: Mapping[str, Any], aims: int) -> Member:
    scores = tuple(map(float, stored["scores"]))
    if stored["member"] != number or len(scores) != aims:
        raise ValueError(f"member {number} is missing or damaged")
    return Member(
        number=number, params=dict(stored["params"]), scores=scores, trades=int(stored["trades"])
    )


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
    from optimizer.run import candidate_notices, replay_on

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
