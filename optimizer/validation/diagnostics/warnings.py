"""Plain sentences for what is doubtful in the evidence. None of it changes the verdict."""

from __future__ import annotations

from collections.abc import Iterator

from backtest.metrics import format_metric
from optimizer.validation.diagnostics.bootstrap import CONFIDENCE, Intervals
from optimizer.validation.diagnostics.deflated_sharpe import Deflation
from optimizer.validation.diagnostics.pbo import Overfitting
from optimizer.validation.diagnostics.sensitivity import NEAR
from optimizer.validation.diagnostics.stress import StressTest

_MUCH = 0.5  # of the splits, or of the profit
_WICKS = 0.25  # of the profit
_AMBIGUOUS = 0.1  # of the trades
_COST_MARGIN, _LOW_COST = 2, 5.0  # times the run's costs, and basis points
_FEW_TRADES = 20


def warnings(
    deflation: Deflation,
    overfitting: Overfitting,
    intervals: Intervals | None,
    stress: StressTest,
    member: int | None = None,
) -> list[str]:
    return [
        *_about_selection(deflation, overfitting),
        *(_about_holdout(intervals) if intervals else ()),
        *_about_genes(stress),
        *_about_profit(stress, member),
    ]


def _about_selection(deflation: Deflation, overfitting: Overfitting) -> Iterator[str]:
    if deflation.probability is not None and deflation.probability < CONFIDENCE:
        benchmark = (
            f"the {deflation.benchmark_sharpe:.2f} that the best of {deflation.trials:,} trials "
            "would show by luck"
        )
        sharpe = format_metric("sharpe", deflation.sharpe)
        yield (
            f"The in-sample Sharpe ratio of {sharpe} is not clearly above "
            f"{benchmark if deflation.trials > 1 else 'zero'}."
        )
    chosen = "The best candidate on half of the in-sample bars"
    if (share := overfitting.pbo or 0) >= _MUCH:
        yield f"{chosen} was no better than the median on the rest in {share:.0%} of splits."
    if (share := overfitting.loss_probability or 0) >= _MUCH:
        yield f"{chosen} made no profit on the rest in {share:.0%} of splits."


def _about_holdout(held: Intervals) -> Iterator[str]:
    if held.sharpe.low <= 0:
        sharpe = format_metric("sharpe", held.sharpe.value)
        text = (
            f"The out-of-sample Sharpe ratio of {sharpe} could well be anywhere from "
            f"{held.sharpe.low:.2f} to {held.sharpe.high:.2f}."
        )
        if held.years_needed is not None and held.years_needed > held.years:
            text += (
                f" It would take {_duration(held.years_needed)} like these to be sure that it is "
                f"above zero, and there were {_duration(held.years)}."
            )
        yield text
    if held.trades < _FEW_TRADES:
        yield (
            f"The out-of-sample intervals rest on {_trades(held.trades)}, so they may be too "
            "narrow."
        )


def _about_genes(stress: StressTest) -> Iterator[str]:
    for curve in stress.curves:
        if curve.shape == "needle" and curve.kept is not None:
            lost = f"{1 - curve.kept:.0%}" if curve.kept > 0 else "all"
            yield (
                f"{curve.gene} sits on a needle: moving it by a step, or by up to {max(NEAR):.0%} "
                f"of its range, loses {lost} of the score's lead."
            )
        if curve.bound:
            yield (
                f"{curve.gene} is at the {curve.bound} end of its range, so the best value may lie "
                "outside it, or the search may be switching a rule off."
            )


def _about_profit(stress: StressTest, member: int | None) -> Iterator[str]:
    if stress.ambiguous_exits > _AMBIGUOUS * stress.trades:
        yield (
            f"{stress.ambiguous_exits:,} of {_trades(stress.trades)} ended on a bar that touched "
            "both the stop and the target. The stop was assumed; shorter bars would tell which "
            "came first."
        )
    if stress.liquidations:
        yield (
            f"{stress.liquidations:,} of {_trades(stress.trades)} on the in-sample bars ended in a "
            "liquidation. Use a smaller size or a nearer stop."
        )
    if stress.break_even_bp is None:
        who = "The winner" if member is None else f"Member {member}"
        yield f"{who} makes no profit even on the in-sample bars."
        return
    if stress.break_even_bp < max(_COST_MARGIN * stress.cost_bp, _LOW_COST):
        yield (
            f"The profit is gone at a cost of {stress.break_even_bp:.1f} bp a fill, and the run "
            f"assumed {stress.cost_bp:.4g} bp."
        )
    if stress.late_return < _MUCH * stress.total_return:
        yield (
            f"With entries one bar late, the in-sample return falls from "
            f"{stress.total_return:+,.1%} to {stress.late_return:+,.1%}."
        )
    if (at_open := stress.next_open_return) is not None and at_open < _MUCH * stress.total_return:
        yield (
            "With fills at the next open, in place of the close that the rules have read, the "
            f"in-sample return falls from {stress.total_return:+,.1%} to {at_open:+,.1%}."
        )
    if (stress.best_trade_share or 0) > _MUCH:
        yield f"The best trade alone made {stress.best_trade_share:,.0%} of the in-sample profit."
    if (stress.wick_share or 0) > _WICKS:
        yield (
            f"{stress.wick_share:,.0%} of the in-sample profit came from "
            f"{_trades(stress.wick_trades)} filled in long wicks, where the price may be a bad "
            "tick or little may have traded."
        )


def _trades(count: int) -> str:
    return f"{count:,} trade{'s' * (count != 1)}"


def _duration(years: float) -> str:
    return f"{years:,.1f} years" if years >= 1 else f"{years * 365.25:.3g} days"
