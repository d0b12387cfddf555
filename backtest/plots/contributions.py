"""What each symbol added to a portfolio's return, and which of many symbols are shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from backtest.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    Trace,
    chart,
    numbers,
    plain_text,
    titled,
)
from backtest.result import Result
from backtest.tables import WINDOWS

MOST_BARS = 24
MOST_SYMBOLS = 12  # that were traded apart, and are each shown in full
_NAME_LENGTH = 24  # on the axis


def contributions(results: Sequence[Result]) -> pd.DataFrame:
    """A row for each symbol and a column for each window. The most in the last window is first."""
    tables = [result.contributions for result in results if result.contributions is not None]
    shares = pd.concat([table["contribution"] for table in tables], axis=1, ignore_index=True)
    return shares.iloc[np.lexsort(-shares.to_numpy().T)]


def extremes(ranked: Sequence[str], most: int) -> list[str]:
    """So many of the first and the last."""
    if len(ranked) <= most:
        return list(ranked)
    return [*ranked[: most - most // 2], *ranked[len(ranked) - most // 2 :]]


def best_and_worst(symbols: Mapping[str, Result]) -> list[str]:
    """Of symbols that were traded apart, those to chart: all, or of too many some by return."""
    if len(symbols) <= MOST_SYMBOLS:
        return list(symbols)
    ranked = sorted(symbols, key=lambda name: (-(symbols[name].metrics["total_return"] or 0), name))
    return extremes(ranked, MOST_SYMBOLS)


def contribution_chart(results: Sequence[Result]) -> Chart:
    """Of a backtest, or of a training and a held-out window."""
    shares = contributions(results)
    shown = shares.loc[extremes(shares.index.tolist(), MOST_BARS)]
    names, rest, split = shown.index.tolist(), shares.drop(shown.index), len(results) > 1
    # By number, since Plotly would take some names for numbers or dates.
    places = np.arange(len(names), dtype=np.float64)
    places[MOST_BARS // 2 :] += 0.8 if len(rest) else 0
    traces: list[Trace] = []
    for window, values in zip(WINDOWS.values(), shown.to_numpy().T, strict=False):
        signed = np.where(values < 0, ORANGE, BLUE).tolist()
        traces.append(
            {
                **{"type": "bar", "orientation": "h", "x": numbers(values), "y": places.tolist()},
                **{"name": window if split else "Contribution", "showlegend": split},
                "marker": {"color": (BLUE if traces else GREY) if split else signed},
                "hovertext": list(map(plain_text, names)),
                "hovertemplate": "%{hovertext}: %{x:+,.2%}<extra>%{fullData.name}</extra>",
            }
        )
    said = "Profit, as a share of the starting capital"
    if len(rest):
        together = " and ".join(f"{total:+,.2%}" for total in rest.sum())
        others = f"{len(rest):,} symbols" if len(rest) > 1 else "symbol"
        said += f" · the {others} between these made {together}"
    ticks = {
        "tickvals": places.tolist(),
        "ticktext": [plain_text(short_name(name)) for name in names],
    }
    top = 36 if split else 8
    return chart(
        traces,
        max(top + 52 + (24 if split else 20) * len(names), 130),
        xaxis=titled(said, tickformat=",.2~%", fixedrange=True),
        yaxis={"range": [places[-1] + 0.6, -0.6], "showgrid": False, "zeroline": False, **ticks}
        | {"fixedrange": True, "automargin": True, "ticklabelstandoff": 6},
        margin={"l": 64, "r": 16, "t": top, "b": 44},
    )


def short_name(name: str) -> str:
    return name if len(name) <= _NAME_LENGTH else f"{name[:11]}…{name[-12:]}"
