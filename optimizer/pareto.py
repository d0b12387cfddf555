"""The Pareto front of a search with several objectives, as users see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backtest.metrics import METRICS, format_metric
from features.genes.domain import Param
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.objectives.constraints import COLUMN
from optimizer.options import whole

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from optimizer.ga.trials import Trials
    from strategy.rules import Rules

RULE = (
    "No candidate beats a member in one objective without losing to it in another. The winner is "
    "the member whose weakest objective is strongest, on a scale from the front's worst to its "
    "best."
)


@dataclass(frozen=True, kw_only=True)
class Member:
    """Its figures are those of the training bars."""

    number: int  # from 1
    params: Mapping[str, Param]
    scores: tuple[float, ...]  # one for each objective
    trades: int  # on all symbols together
    rule: str | None = None  # a discovery's, in words, which `params` only encode


@dataclass(frozen=True, kw_only=True)
class Front:
    """The qualifying trials that no other dominates, from the best in the first objective down."""

    aims: tuple[str, ...]
    winner: int  # its number
    members: tuple[Member, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.members)

    def member(self, number: int) -> Member:
        return self.members[whole("member", number, 1, len(self)) - 1]

    def to_dict(self) -> dict[str, Any]:
        members = [
            {"member": m.number, "scores": [*m.scores], "trades": m.trades, "params": {**m.params}}
            | ({"rule": m.rule} if m.rule else {})
            for m in self.members
        ]
        return {"aims": list(self.aims), "winner": self.winner, "members": members}

    def to_frame(self) -> pd.DataFrame:
        """A row for each member, with its scores, any rule, and `param_NAME` for each gene."""
        index = pd.RangeIndex(1, len(self) + 1, name="member")
        scores = pd.DataFrame([m.scores for m in self.members], index, list(self.aims))
        params = pd.DataFrame([{**m.params} for m in self.members], index).add_prefix("param_")
        rules = {"rule": [m.rule or "" for m in self.members]} if self.members[0].rule else {}
        return scores.assign(trades=[m.trades for m in self.members], **rules).join(params)

    def plot(self, *, x: int = 1, y: int = 0) -> Figure:
        """The members by two of the objectives, which `x` and `y` count from 0."""
        from backtest.plots import as_figure
        from optimizer.plots import front_chart

        last = len(self.aims) - 1
        chart = front_chart(self, whole("x", x, 0, last), whole("y", y, 0, last))
        return as_figure(chart, "The Pareto front, on the in-sample bars")

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import front_html

        return front_html(self)


def front_of(
    trials: Trials, rules: Rules, describe: Callable[[Floats], str | None] = lambda _: None
) -> Front | None:
    """None with one objective. Some trial must qualify. `describe` gives a candidate's rule."""
    objective, (values, metrics, scores) = trials.objective, trials.front
    if len(objective.objectives) == 1:
        return None
    trades = metrics[..., COLUMN["trades"]].sum(axis=0)
    members = (
        Member(
            number=row + 1,
            params=rules.decode(values[row]),
            scores=tuple(scores[row].tolist()),
            trades=int(trades[row]),
            rule=describe(values[row]),
        )
        for row in range(len(values))
    )
    names = tuple(str(each.measure) for each in objective.objectives)
    return Front(aims=names, winner=objective.pick(scores) + 1, members=tuple(members))


def front_rows(front: Front, most: int) -> list[list[str]]:
    """Headings, and then at most so many members: the ends, the winner and some between."""
    shown = set(range(1, len(front) + 1))
    if len(front) > most:
        shown = {*np.linspace(1, len(front), most - 1).round().astype(int).tolist(), front.winner}
    counted = "trades" not in front.aims
    labels = [METRICS[name].label if name in METRICS else name for name in front.aims]
    rows = [
        [
            f"{member.number}{' (winner)' if member.number == front.winner else ''}",
            *map(format_metric, front.aims, member.scores),
            *([f"{member.trades:,}"] if counted else []),
        ]
        for member in map(front.member, sorted(shown))
    ]
    return [["Member", *labels, *(["Trades"] if counted else [])], *rows]


def require_front(front: Front | None) -> Front:
    if front is None:
        raise InputError(
            "This run had one objective, so it has no front to pick a member from. Leave out the "
            "member, or search again with several objectives."
        )
    return front


def pick_member(front: Front | None, number: int) -> Member | None:
    """None if it is the winner. Of any other, the user is told what the choice costs."""
    front = require_front(front)
    if (member := front.member(number)).number == front.winner:
        return None
    notify(
        f"This is member {number} of the front, not its winner, member {front.winner}. Choose "
        "by the in-sample figures: out-of-sample figures are no test of a member that they picked."
    )
    return member


def name_candidate(member: int | None) -> str:
    """To begin a sentence on the figures of a validation."""
    return "The run's own winner" if member is None else f"Member {member}"
