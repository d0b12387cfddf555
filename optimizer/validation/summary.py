"""A validation's evidence as titled tables of text, for a terminal, a notebook or a page."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from backtest.metrics import format_metric
from backtest.tables import format_value
from optimizer.pareto import name_candidate
from optimizer.summary import holdout_warnings

if TYPE_CHECKING:
    from optimizer.validation.validate import Evidence, Validation

Table: TypeAlias = Sequence[Sequence[str]]  # a row of headings first, which may all be empty

LEGEND = "All figures are after costs, Sharpe ratios are annualised, and durations are in bars."

# The run's own figures combine each symbol's, so these are other figures, with other names.
_TOGETHER = ", all symbols in equal parts"
_FOLDS_ACROSS = 5

_percent = partial(format_metric, "total_return")
_ratio = partial(format_metric, "sharpe")


class Section(NamedTuple):
    title: str
    text: str
    tables: Sequence[Table] = ()


def sections_of(validation: Validation, *, apart: bool = False) -> list[Section]:
    """`apart` says that several symbols were traded apart, which format 1 does not record."""
    luck, walk, objective = validation.luck, validation.walk_forward, validation.objective
    member, seen = validation.member, holdout_warnings(validation.looks["sentences"])
    some_figures = validation.holdout or (walk["folds"][-1]["train"] if walk else {})
    of = _TOGETHER * (apart or "pooled" in some_figures)
    return [
        *([_permutation_test(luck, validation)] if luck else []),
        *([_walk_forward(walk)] if walk else []),
        _selection(validation.deflation, validation.overfitting, member, of),
        _holdout(validation.holdout, validation.intervals, member, seen, of),
        _stress_tests(validation.fragility, objective, member),
        Section("Earlier looks", " ".join(validation.looks["sentences"])),
    ]


def _permutation_test(luck: Evidence, validation: Validation) -> Section:
    if validation.rule == 1:
        score, rows = partial(format_metric, validation.objective), {}
        text = (
            "This verdict is by an earlier rule, which repeated the search for the best "
            f"{validation.objective} on scrambled bars. Validate again for today's."
        )
    else:
        score, rows = _ratio, {"Candidates that traded": f"{luck['candidates']:,}"}
        text = (
            "Candidates drawn blindly trade all the bars, and the folds' winners their test "
            "windows. The score is of what their timing earned, as a Sharpe ratio. Each "
            "permutation flips the signs of the bars' returns at random."
        )
    permuted = [each for each in luck["lucky_scores"] if each is not None]
    rows["Score on the real bars"] = score(luck["score"])
    if permuted:
        rows["Median score of the permutations"] = score(statistics.median(permuted))
        rows["Their range"] = f"{score(min(permuted))} to {score(max(permuted))}"
    rows["Permutations"] = f"{luck['permutations']:,}"
    rows["Of those, at least as good"] = f"{luck['as_good']:,}"
    rows["p-value"] = f"{luck['p_value']:.2g}"
    if luck["corrected_p_value"] != luck["p_value"]:
        rows["p-value for all attempts"] = f"{luck['corrected_p_value']:.2g}"
    return Section("Permutation test", text, [_pairs(rows)])


def _walk_forward(walk: Evidence) -> Section:
    folds = walk["folds"]
    figures = [["Fold", "Trades from", "Trades", "Return", "Sharpe", "In-sample Sharpe"]]
    for number, fold in enumerate(folds, 1):
        test, train = fold["test"]["metrics"] or {}, fold["train"]["metrics"] or {}
        own = [format_metric(name, test.get(name)) for name in ("trades", "total_return", "sharpe")]
        figures.append([str(number), fold["test"]["from"], *own, _ratio(train.get("sharpe"))])
    totals = {
        "Years out-of-sample": f"{walk['years']:.3g}",
        "Trades": f"{walk['trades']:,}",
        "Total return": f"{walk['total_return']:+,.1%}",
        "The drift, at the same exposure": f"{walk['drift_return']:+,.1%}",
        "Lead over it, in standard errors": _ratio(walk["excess_t"]),
        "The same, with stops filled at the close": _ratio(walk["excess_t_at_close"]),
        "Max drawdown": _percent(walk["max_drawdown"]),
        "Sharpe ratio": _ratio(walk["sharpe"]),
        "Share of in-sample Sharpe that survived": _share(walk["survival"]),
    }
    if (at_open := walk.get("next_open_return")) is not None:
        totals["Return with market orders at the next open"] = f"{at_open:+,.1%}"
    if walk.get("bad_print_share"):
        totals["Profit from bad prints"] = _share(walk["bad_print_share"])
    past = "equally many earlier bars" if walk["rolling"] else "all the bars before it"
    text = (
        f"Each fold searches {past}, and trades its winner up to the next fold. The last ends at "
        f"{folds[-1]['test']['to']}."
    )
    if any(fold["params"] is None for fold in folds):
        text += " A fold in which no candidate qualified stays out of the market."
    return Section("Walk-forward", text, [figures, *_genes_by_fold(folds), _pairs(totals)])


def _genes_by_fold(folds: Sequence[Evidence]) -> list[Table]:
    if any(fold.get("rule") for fold in folds):  # a discovery, whose genes say little
        rules = ([f"{n}. {fold['rule'] or 'none'}"] for n, fold in enumerate(folds, 1))
        return [[["Each fold's rule"], *rules]]
    names: Evidence = next((fold["params"] for fold in folds if fold["params"]), {})
    columns = [
        [
            f"Fold {number}",
            *(format_value((fold["params"] or {}).get(name, "n/a")) for name in names),
        ]
        for number, fold in enumerate(folds, 1)
    ]
    return [
        list(zip(["Parameter", *names], *columns[first : first + _FOLDS_ACROSS], strict=True))
        for first in range(0, len(folds) if names else 0, _FOLDS_ACROSS)
    ]


def _selection(deflation: Evidence, overfitting: Evidence, member: int | None, of: str) -> Section:
    rows = {
        f"In-sample Sharpe ratio{of}": _ratio(deflation["sharpe"]),
        "Trials": f"{deflation['trials']:,}",
        "Effective number of trials": f"{deflation['effective_trials']:,.0f}",
        "Best Sharpe ratio expected by luck": _ratio(deflation["benchmark_sharpe"]),
        "Deflated Sharpe ratio": _share(deflation["probability"]),
        "Probability of overfitting (PBO)": _share(overfitting["pbo"]),
    }
    whose = "the winner's" if member is None else f"member {member}'s"
    text = (
        f"The deflated Sharpe ratio is the confidence that {whose} is above the best that luck "
        "would give. PBO is how often the best candidate on half of the in-sample bars is no "
        "better than the median on the rest."
    )
    return Section("Deflated Sharpe ratio and overfitting", text, [_pairs(rows)])


def _holdout(
    holdout: Evidence | None,
    intervals: Evidence | None,
    member: int | None,
    seen: Sequence[str],
    of: str,
) -> Section:
    title = "Out-of-sample bars"
    if holdout is None:
        return Section(title, "The run held none out.")
    if intervals is None:
        text = "They have too few bars or trades for a confidence interval."
        return Section(title, " ".join([text, *seen]))
    ends, sure = ("value", "low", "high"), f"{intervals['confidence']:.0%}"
    ranges = [
        ["", "Measured", "Low", "High"],
        [f"Sharpe ratio{of}", *(_ratio(intervals["sharpe"][end]) for end in ends)],
        [f"Total return{of}", *(_percent(intervals["total_return"][end]) for end in ends)],
    ]
    needed = intervals["years_needed"]
    rows = {
        "Trades": f"{intervals['trades']:,}",
        "Years": f"{intervals['years']:.3g}",
        f"Years to be {sure} sure of a Sharpe above 0": "n/a" if needed is None else _years(needed),
    }
    text = (
        f"{name_candidate(member)}, with {sure} confidence intervals. The walk-forward covers "
        "these bars too, so they are not separate evidence."
    )
    if of:
        text += (
            " Here the symbols' returns are averaged bar by bar, which evens out their swings. So "
            "this is not the run's Sharpe ratio, which combines each symbol's own."
        )
    return Section(title, " ".join([text, *seen]), [ranges, _pairs(rows)])


def _stress_tests(found: Evidence, objective: str, member: int | None) -> Section:
    genes = [
        [
            curve["gene"],
            format_value(curve["value"]),
            _share(curve["kept"]),
            curve["shape"] or "n/a",
            curve["bound"] or "no",
        ]
        for curve in found["curves"]
    ]
    even = found["break_even_bp"]
    rows = {
        "Score": format_metric(objective, found["score"]),
        "Score with entries one bar late": format_metric(objective, found["late_score"]),
        "Total return": _percent(found["total_return"]),
        "Return with entries one bar late": _percent(found["late_return"]),
        "Cost of a fill": f"{found['cost_bp']:.4g} bp",
        "Cost at which the profit is gone": "n/a" if even is None else f"{even:,.1f} bp",
        "Profit from the best trade": _share(found["best_trade_share"]),
        "Profit from fills in long wicks": _share(found["wick_share"]),
        "Exits touching stop and target": f"{found['ambiguous_exits']:,} of {found['trades']:,}",
    }
    if (at_open := found.get("next_open_return")) is not None:
        rows["Return with market orders at the next open"] = _percent(at_open)
    if found.get("liquidations"):
        rows["Liquidations"] = f"{found['liquidations']:,}"
    text = f"{name_candidate(member)}, on the in-sample bars."
    if not genes:
        return Section("Stress tests", text, [_pairs(rows)])
    text += " Kept is the share of its score's lead that is left when one parameter moves a little."
    headings = [
        "Parameter",
        f"Member {member}" if member else "Winner",
        "Kept",
        "Shape",
        "At a bound",
    ]
    return Section("Stress tests", text, [[headings, *genes], _pairs(rows)])


def _pairs(rows: dict[str, str]) -> Table:
    return [("", ""), *rows.items()]


def _share(value: float | None) -> str:
    """Rounding never makes it look certain."""
    if value is None:
        return "n/a"
    return ">99%" if 0.995 <= value < 1 else "<1%" if 0 < value <= 0.005 else f"{value:,.0%}"


def _years(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
