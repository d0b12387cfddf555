"""A run in words and tables, for a terminal, a notebook or a page."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from backtest.costs import Costs
from backtest.tables import BUY_AND_HOLD, WINDOWS, Table, window_tables
from optimizer.run import Run, describe_results
from strategy.rules import Rules

ONLY_HELD_OUT = (
    "Only the out-of-sample figures count. The winner was picked for doing well on the in-sample "
    "bars, so it looks good there even with no edge."
)
NO_HOLDOUT = (
    "No bars were held out, so nothing here is evidence of an edge: the winner was picked for "
    "doing well on these very bars."
)
# How a notice says that the hold-out was seen: by other runs, a warm start or an extension.
_SEEN = re.compile(r"no (longer an? )?(fresh|unbiased) test")


def holdout_warnings(notices: Iterable[str]) -> list[str]:
    """Those of the notices that must stand beside the held-out figures."""
    return list(filter(_SEEN.search, notices))


def how_to_read(*, held_out: bool, member: int | None = None) -> str:
    """What the figures of a run's winner, or of another member of its front, are worth."""
    text = ONLY_HELD_OUT if held_out else NO_HOLDOUT
    if member is None:
        return text
    text = text.replace("The winner", f"Member {member}").replace("the winner", f"member {member}")
    chosen = " Out-of-sample figures are no test of a member that was picked by them."
    return text + chosen if held_out else text


def early_end(run: Run) -> str | None:
    """What ended the search, in words, unless it was the number of generations."""
    return describe_ending(run.ended, run.options.patience, run.options.time_limit)


def describe_ending(ended: str | None, patience: object, time_limit: float | None) -> str | None:
    return {
        "exhausted": "every candidate tried",
        "none_found": "no other candidate found",
        "patience": f"ended by patience: none better in the last {patience}",
        "time_limit": f"ended by the time limit of {time_limit or 0:g} s",
    }.get(ended or "")


def run_tables(run: Run) -> dict[str, Table]:
    heading = defaults_heading(run._solution.study.rules)
    return comparison_tables(describe_results(run), run.train.costs, None, heading)


def comparison_tables(
    results: Mapping[str, Any], costs: Costs, member: int | None, defaults: str | None = "Defaults"
) -> dict[str, Table]:
    """For each window, the winner or a member of the front beside its two benchmarks.

    `results` are as `describe_results` gives them, and as a run stores them.
    """
    columns = {
        candidate_heading(member): results,
        **({defaults: results["defaults"]} if defaults else {}),
        BUY_AND_HOLD: results["buy_and_hold"],
    }
    windows = [window for window in WINDOWS if results[window]]
    return window_tables({name: [own[w] for w in windows] for name, own in columns.items()}, costs)


def defaults_heading(rules: Rules) -> str | None:
    """A discovery's defaults are the strategy that it improves, or else no rule worth a column."""
    return "Defaults" if not rules.grammar else "Original" if rules.grammar.original else None


def candidate_heading(member: int | None) -> str:
    return "Winner" if member is None else f"Member {member}"
