"""The positions in several symbols over time: a row for each symbol, and a bar for each trade."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from backtest.plots.contributions import short_name
from backtest.plots.equity import held_out_shades
from backtest.plots.style import (
    GREEN,
    ORANGE,
    Chart,
    Trace,
    chart,
    instants,
    numbers,
    plain_text,
    stamps,
    titled,
)
from backtest.plots.trades import largest
from backtest.result import Result, bars_of

MOST_POSITIONS = 3000

_NAMED_ROWS, _ROW_PIXELS = 50, 13  # of more rows, only a hover tells the symbol


def positions_chart(results: Sequence[Result], most: int = MOST_POSITIONS) -> Chart:
    """Of a backtest, or of a training and a held-out window."""
    made = pd.concat([result.trades for result in results], ignore_index=True)
    trades = largest(made, most)
    bar = bars_of(next(iter(results[0].symbols.values()), results[0])).bar_length
    rows, names = pd.factorize(trades["symbol"], sort=True)
    entries, exits = (instants(trades[f"{end}_time"]) for end in ("entry", "exit"))
    lengths, profit = np.maximum(exits - entries, bar) // 10**6, trades["profit"].to_numpy()
    texts = np.array([plain_text(name) for name in names], object)[rows]
    traces: list[Trace] = []
    for side, pattern in (("long", ""), ("short", "/")):
        for outcome, chosen, colour in (("gain", profit > 0, GREEN), ("loss", profit <= 0, ORANGE)):
            if not (chosen := chosen & (trades["side"] == side).to_numpy()).any():
                continue
            # With an outline, since a bar under a pixel long would not show.
            pen = {"color": colour, "width": 0.6}
            thick = 0.8 if outcome == "gain" else 0.5
            traces.append(
                {
                    **{"type": "bar", "orientation": "h", "name": f"{side.title()}, {outcome}"},
                    **{"base": stamps(entries[chosen]), "x": lengths[chosen].tolist()},
                    **{"y": rows[chosen].tolist(), "width": thick, "offset": -thick / 2},
                    "marker": {"color": colour, "line": pen, "pattern": {"shape": pattern}},
                    "hovertext": texts[chosen].tolist(),
                    "customdata": numbers(profit[chosen].round(2)),
                    "hovertemplate": f"%{{hovertext}}, {side} from %{{base}}<br>"
                    "%{customdata:+,.2f}<extra></extra>",
                    "showlegend": True,
                }
            )
    said = "Time (UTC)"
    if len(trades) < len(made):
        said += f" · the {len(trades):,} largest of {len(made):,} trades"
    named: list[str] = names.tolist() if len(names) <= _NAMED_ROWS else []
    ticks = {
        "tickvals": [*range(len(named))],
        "ticktext": [plain_text(short_name(n)) for n in named],
    }
    up = titled("" if len(named) else f"{len(names):,} symbols", fixedrange=True, **ticks)
    return chart(
        traces,
        200 + _ROW_PIXELS * min(len(names), _NAMED_ROWS),
        xaxis=titled(said, type="date"),
        yaxis=up | {"range": [len(names) - 0.4, -1.6], "zeroline": False, "automargin": True},
        shapes=held_out_shades([own for r in results[1:] for own in r.symbols.values() or [r]]),
    )
