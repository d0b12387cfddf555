"""A report's charts and its list of trades, thinned so that the file stays under 10 MB."""

import math
from collections.abc import Mapping

from backtest.plots import (
    Chart,
    PlotData,
    Prices,
    contribution_chart,
    equity_chart,
    price_chart,
    symbols_chart,
)
from backtest.plots.contributions import contributions, extremes
from backtest.plots.equity import STRETCHES
from backtest.plots.price import MOST_CANDLES, MOST_PANES
from backtest.plots.trades import largest
from backtest.tables import describe_exit
from evobt.views.format import format_count
from ohlcv.timeframes import MINUTE, format_duration

# The symbols share these limits. Plotly itself takes half of the file.
MOST_MEMBERS = 6  # of a portfolio, that have a price chart
_DETAIL_NUMBERS = 180_000  # in the candles and indicators that a zoom shows
_DETAIL_TRADES = 2400
_OVERVIEW_TRADES = 200
_LISTED_TRADES = 240


def equities(plot_data: Mapping[str, PlotData]) -> Chart:
    results = {name: each.results for name, each in plot_data.items()}
    return symbols_chart(results, STRETCHES // len(results))


def of_symbol(data: PlotData, symbols: int) -> dict[str, object]:
    """For `chart_cards` in parts.html. `symbols` is the number that share the file."""
    return {
        **_curves(data, STRETCHES // symbols),
        **_prices(data.prices, symbols),
        **_trades(data, _LISTED_TRADES // symbols),
    }


def of_account(data: PlotData) -> dict[str, object]:
    """For `account_cards` in parts.html."""
    shares, with_bars = contributions(data.results), set(data.members)
    ranked = [name for name in shares.index if name in with_bars]
    traded = set(data.trades["symbol"])
    if traded and len(ranked) > MOST_MEMBERS:
        ranked = [name for name in ranked if name in traded]
    names, note = extremes(ranked, MOST_MEMBERS), ""
    where = ", out-of-sample" if data.holdout else ""
    if len(names) < len(shares):
        note = (
            f"Of the {len(shares):,} symbols, those that contributed most and least{where} are "
            "charted. The app charts every symbol of a run."
        )
    return {
        **_curves(data, STRETCHES),
        **_trades(data, _LISTED_TRADES),
        "contributions": contribution_chart(data.results),
        "members": {
            f"{name}: {shares.loc[name].iloc[-1]:+,.2%}{where}": _prices(
                data.member(name), len(names)
            )
            for name in names
        },
        "members_note": note,
    }


def _curves(data: PlotData, stretches: int) -> dict[str, object]:
    thinned = f"Curves keep the highest and lowest value of each of {stretches:,} stretches."
    return {
        "equity": equity_chart(data, stretches),
        "equity_note": any(len(window) > 2 * stretches for window in data.windows) and thinned,
    }


def packed(chart: Chart) -> Chart:
    """Traces that share the first one's times do not repeat them. report.js restores them."""
    first, *others = chart["data"] or [{}]
    rest = [trace | {"x": None} if trace["x"] is first["x"] else trace for trace in others]
    return chart | {"data": [first, *rest] if first else []}


def _prices(data: Prices, symbols: int) -> dict[str, object]:
    weight = math.ceil(len(data.fills) / 2 / len(data.trades)) if len(data.trades) else 1  # rungs
    coarse, marked = max(MOST_CANDLES // symbols, 400), _OVERVIEW_TRADES // min(symbols, 4)
    overview = price_chart(data, most_candles=coarse, most_trades=marked)
    # A candle takes about the room of twelve numbers, with its time, its stop and its target.
    numbers = 12 + sum(len(pane.lines) for pane in data.panes[: MOST_PANES + 1])
    fine = max(_DETAIL_NUMBERS // numbers // symbols, coarse)
    most = max(_DETAIL_TRADES // symbols // weight, marked)
    detail, note = None, "Drag to pan, Ctrl+scroll to zoom, and double-click to see all."
    if overview["layout"]["meta"]["merged"] or len(data.trades) > marked:
        detail = price_chart(data, most_candles=fine, most_trades=most)
        if (meta := detail["layout"]["meta"])["merged"]:
            finest = format_duration(round(meta["candle_ms"] * 10**6))
            note += f" To stay small, this file holds no candles finer than {finest}. They keep"
            note += " the highs and lows, and indicators are as at their closes."
        if len(data.trades) > most:
            note += f" A zoom marks the {most:,} largest of the {len(data.trades):,} trades."
    return {"price": overview, "price_detail": detail, "price_note": note}


def _trades(data: PlotData, most: int) -> dict[str, object]:
    trades, bar_length = data.trades, data.candles.bar_length
    listed, price = largest(trades, most), "Average price" if data.has_rungs else "Price"
    rows = [["Side", "Entry (UTC)", price, "Exit (UTC)", price, "Reason", "Profit", "Return"]]
    clock = "%Y-%m-%d %H:%M:%S" if bar_length < MINUTE else "%Y-%m-%d %H:%M"
    for trade in listed.to_dict("records"):
        fills = (
            text
            for end in ("entry", "exit")
            for text in (trade[f"{end}_time"].strftime(clock), f"{trade[f'{end}_price']:,.8g}")
        )
        gain = f"{trade['profit']:+,.2f}", f"{trade['return']:+,.2%}"
        rows.append([trade["side"], *fills, describe_exit(trade), *gain])
    if listed["entry_name"].notna().any():
        names = ["Entry name", *listed["entry_name"].fillna("")]
        rows = [[row[0], name, *row[1:]] for name, row in zip(names, rows, strict=True)]
    if "symbol" in listed:
        rows = [[name, *row] for name, row in zip(["Symbol", *listed["symbol"]], rows, strict=True)]
    title = format_count(len(trades), "trade")
    if len(listed) < len(trades):
        title = f"The {len(listed):,} largest of {title}. backtest --trades FILE writes all"
    return {"trades": rows, "trades_title": title}
