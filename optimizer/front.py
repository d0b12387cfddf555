"""The front of a search with several aims, as users see it and as a run's folder holds it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backtest.metrics import METRICS, format_metric
from features.domain import Param
from ohlcv.errors import InputError
from optimizer import checks
from optimizer.aims.limits import COLUMN
from optimizer.store.format import damaged_result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from optimizer.trials import Trials
    from strategy.rules import Rules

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
        return self.members[checks.whole("member", number, 1, len(self)) - 1]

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
        from optimizer.display import plot_front

        last = len(self.aims) - 1
        return plot_front(self, checks.whole("x", x, 0, last), checks.whole("y", y, 0, last))

    def _repr_html_(self) -> str:
        from optimizer.display import front_html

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
