"""A run's figures as tables of text, in the form that `backtest.tables` describes."""

from collections.abc import Mapping
from typing import Any

from backtest.costs import Costs
from backtest.tables import BUY_AND_HOLD, WINDOWS, Table, window_tables
from optimizer.run import Run, describe_results


def run_tables(run: Run) -> dict[str, Table]:
    return comparison_tables(describe_results(run), run.train.costs, None)


def comparison_tables(
    results: Mapping[str, Any], costs: Costs, member: int | None
) -> dict[str, Table]:
    """For each window, the winner or a member of the front beside its two benchmarks.

    `results` are as `describe_results` gives them, and as a run stores them.
    """
    columns = {
        candidate_heading(member): results,
        "Defaults": results["defaults"],
        BUY_AND_HOLD: results["buy_and_hold"],
    }
    windows = [window for window in WINDOWS if results[window]]
    return window_tables({name: [own[w] for w in windows] for name, own in columns.items()}, costs)


def candidate_heading(member: int | None) -> str:
    return "Winner" if member is None else f"Member {member}"
