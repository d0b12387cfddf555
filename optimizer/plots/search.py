"""Charts of a search, all on the training bars, and the plot data of a backtest."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from backtest.plots import PlotData
from backtest.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    chart,
    line,
    numbers,
    plain_text,
    points,
    titled,
)
from backtest.tables import format_value
from features.genes.domain import Domain
from ohlcv.candles import Candles, Floats
from optimizer.pareto import Front, Member
from optimizer.plots.axes import Cell, grid, score_axis, score_format
from optimizer.run import Split, results_of
from strategy.rules import Rules

MOST_GENERATIONS = 300  # in a gene's spread. Of more, neighbours are taken together

_DOTTED = 40  # generations, up to which each is a dot too


def history_chart(history: pd.DataFrame, objective: str) -> Chart:
    """`history` is as `Run.history`, and `objective` names the first objective."""
    x = history.index.tolist()
    style = {
        "mode": "lines+markers" if len(x) <= _DOTTED else "lines",
        "hovertemplate": f"%{{y:{score_format(objective)}}}",
    }
    best, median = numbers(history["best"]), numbers(history["median"])
    traces = [
        line("Best so far", x, best, BLUE, line={"width": 2}, **style),
        line("Median of the generation", x, median, GREY, line={"dash": "dot"}, **style),
    ]
    along = titled("Generation", **_whole(len(x)))
    return chart(traces, 320, xaxis=along, yaxis=score_axis(objective), hovermode="x unified")


def spread_chart(trials: pd.DataFrame, genes: Sequence[Domain]) -> Chart:
    """Where each generation's candidates lay in each gene's range. `trials` is as `Run.trials`."""
    last = int(trials["generation"].max()) if len(trials) else 0
    step = -(-last // MOST_GENERATIONS) or 1
    genes = [gene for gene in genes if gene.size > 1 and last]
    if not genes:
        return grid([])
    values = pd.DataFrame({gene.name: _places(gene, trials) for gene in genes})
    grouped = values.groupby((trials["generation"] - 1) // step * step + 1)
    quantiles = grouped.quantile(np.array([0.1, 0.5, 0.9]), interpolation="nearest")
    x = quantiles.index.unique(0).tolist()
    return grid(
        [_spread(gene, x, quantiles[gene.name].to_numpy().reshape(-1, 3), last) for gene in genes]
    )


def front_chart(front: Front, x: int = 1, y: int = 0, *, member: int | None = None) -> Chart:
    """`x` and `y` index the objectives. Each point's `customdata` is its member's number."""
    kinds = [
        ("Member", front.members, {"color": BLUE, "size": 8}),
        ("Winner", (front.member(front.winner),), {"color": ORANGE, "size": 16, "symbol": "star"}),
    ]
    if member is not None and member != front.winner:
        ring = {"color": ORANGE, "size": 18, "symbol": "circle-open", "line": {"width": 2}}
        kinds.append(("Shown", (front.member(member),), ring))
    traces = [
        points(
            name,
            numbers([each.scores[x] for each in members]),
            numbers([each.scores[y] for each in members]),
            marker,
            customdata=[each.number for each in members],
            text=list(map(_hover, members)),
            hovertemplate="Member %{customdata}: %{y}, %{x}<br>%{text}<extra></extra>",
        )
        for name, members, marker in kinds
    ]
    return chart(traces, 400, xaxis=score_axis(front.aims[x]), yaxis=score_axis(front.aims[y]))


def _hover(member: Member) -> str:
    params = (f"{gene} = {format_value(value)}" for gene, value in member.params.items())
    return "<br>".join(map(plain_text, textwrap.wrap(member.rule, 60) if member.rule else params))


def _places(gene: Domain, trials: pd.DataFrame) -> pd.Series[float]:
    """On the gene's axis, where an option stands at its number."""
    values = trials[f"param_{gene.name}"]
    if gene.options:
        places = {option: place for place, option in enumerate(gene.options)}
        values = values.map(places | {str(option): place for option, place in places.items()})
    return values.astype(float)


def _spread(gene: Domain, x: list[int], quantiles: Floats, last: int) -> Cell:
    """`quantiles` has the low, the median and the high of each generation in `x`."""
    room, (low, median, high) = 0.04 * (gene.high - gene.low), quantiles.T
    axis: dict[str, Any] = {"range": [gene.low - room, gene.high + room]}
    if names := [plain_text(str(option)) for option in gene.options or ()]:
        axis |= {"tickvals": [*range(len(names))], "ticktext": names}
    band = line(
        "Middle 80% of the candidates, by generation",
        x + x[::-1],
        numbers(low, 6) + numbers(high, 6)[::-1],
        "rgba(43, 143, 208, 0.35)",
        fill="toself",
        fillcolor="rgba(43, 143, 208, 0.2)",
        hoverinfo="skip",
    )
    middle = line("Median", x, numbers(median, 6), BLUE, marker={"size": 4})
    middle["mode"] = "lines+markers" if last <= _DOTTED else "lines"
    middle["hovertemplate"] = "Generation %{x}: %{y}<extra></extra>"
    title = gene.name if gene.bar_length is None else f"{gene.name} (bars)"
    return Cell(title, [band, middle], _whole(last), axis)


def _whole(generations: int) -> dict[str, Any]:
    return {"dtick": 1} if generations <= 8 else {}


def plot_data_of(
    rules: Rules, symbols: Mapping[str, Candles], split: Split, buy_and_hold: Split | None = None
) -> dict[str, PlotData]:
    """By symbol. `buy_and_hold` is for whoever has it at hand."""
    individual, found = rules.encode(split.train.params), {}
    each, held = split.symbols, buy_and_hold.symbols if buy_and_hold else {}
    for name, candles in symbols.items():
        own, beside = each.get(name, split), held.get(name, buy_and_hold)
        known = results_of(beside) if beside else ()
        found[name] = PlotData(rules, candles, individual, own.train, own.holdout, known)
    return found
