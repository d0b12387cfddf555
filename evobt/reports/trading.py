"""What every report shows: figures, charts and trades for each symbol, and the assumptions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from backtest.metrics import shown_metrics
from backtest.plots import PlotData, equity_chart, monthly_chart, price_chart, symbols_chart
from backtest.plots.equity import STRETCHES
from backtest.plots.notebook import LEGEND, describe_window
from backtest.plots.price import MOST_CANDLES, MOST_PANES
from backtest.plots.trades import largest
from backtest.result import Result
from evobt.reports import render
from evobt.views.format import format_count, format_param, format_span
from ohlcv.timeframes import format_duration
from optimizer.results import combine_results, explain_combining, metric_rows

# A file's room is shared among its symbols, so that it stays under 10 MB. Plotly takes half.
MOST_SYMBOLS = 12  # that have charts
_DETAIL_NUMBERS = 180_000  # in the candles and indicators that a zoom shows
_DETAIL_TRADES = 2400
_OVERVIEW_TRADES = 200
_LISTED_TRADES = 240

_HEADLINE = ("total_return", "max_drawdown", "sharpe", "trades", "win_rate")
_FILLS = (
    "Rules are read at a bar's close, and orders fill no earlier than the next bar. A bar that "
    "touches both stop and target counts as the stop. Any size fills, with no effect on the price "
    "beyond the slippage."
)

Rivals = Mapping[str, Sequence[Result]]  # by column: a backtest, or a run's two windows


def title_of(exhibits: Mapping[str, PlotData]) -> str:
    first = next(iter(exhibits.values())).result
    return f"{first.strategy} on {', '.join(exhibits) if len(exhibits) > 1 else first.source}"


def simulated(exhibits: Mapping[str, PlotData]) -> str:
    said = "These bars are simulated, so the figures say nothing about any market."
    return render.text(said, "warn") * any(each.candles.simulated for each in exhibits.values())


def rivals_of(exhibits: Mapping[str, PlotData], name: str) -> dict[str, Rivals]:
    """By symbol."""
    return {
        s: {name: each.results, "Buy-and-hold": each.benchmarks} for s, each in exhibits.items()
    }


def results(
    exhibits: Mapping[str, PlotData], rivals: Mapping[str, Rivals], combine: str, reading: str
) -> list[str]:
    """`reading` says how the figures are to be taken."""
    if len(exhibits) == 1:
        ((name, exhibit),) = exhibits.items()
        return [_figures("Figures", rivals[name], reading), *_pictures(exhibit, 1)]
    together = {
        column: [
            combine_results({name: own[column][n] for name, own in rivals.items()}, combine)
            for n in range(len(windows))
        ]
        for column, windows in next(iter(rivals.values())).items()
    }
    reading = f"{explain_combining(combine)} {reading}"
    charted = list(exhibits)[:MOST_SYMBOLS]
    curves = symbols_chart({n: exhibits[n].results for n in charted}, STRETCHES // len(charted))
    cut = f"Only the first {MOST_SYMBOLS} of {len(exhibits):,} symbols have charts."
    return [
        _figures("Figures of all symbols", together, reading),
        render.card(
            "Equity of each symbol",
            render.figure("Equity of each symbol", curves),
            render.note(cut) * (len(charted) < len(exhibits)),
        ),
        *(
            render.folded(
                name,
                _figures(f"Figures of {name}", rivals[name], ""),
                *(_pictures(exhibit, len(charted)) if name in charted else ()),
                opened=name == charted[0],
            )
            for name, exhibit in exhibits.items()
        ),
    ]


def parameters(exhibit: PlotData, *, searched: bool) -> str:
    rows = [["Parameter", "Value", "Default", "Searched" if searched else "Range"]]
    for gene in exhibit.rules.genes:
        values = exhibit.result.params[gene.name], gene.decode(gene.default)
        rows.append([gene.name, *(format_param(gene, value) for value in values), gene.describe()])
    return render.card(
        "Parameters", render.table(rows) if rows[1:] else render.note("It has none.")
    )


def assumptions(exhibits: Mapping[str, PlotData], more: Mapping[str, str]) -> str:
    first = next(iter(exhibits.values()))
    costs, bars = first.result.costs, [each.candles for each in exhibits.values()]
    facts = {
        "Data": ", ".join(
            f"{each.source} ({format_count(len(each), 'bar')} of {format_span(each.bar_length)})"
            for each in bars
        ),
        "With": ", ".join(f"{n} from {other.source}" for n, other in first.candles.others.items()),
        "Costs": costs.describe(),
        "Capital": f"{costs.capital:,.12g} at the start of each window",
        "Fills": _FILLS,
        **more,
    }
    return render.card("Assumptions", render.stats({k: v for k, v in facts.items() if v}, "facts"))


def notices(said: Iterable[str]) -> str:
    notes = [render.text(text, "notice") for text in dict.fromkeys(said)]
    return render.card("Notices", *notes) if notes else ""


def _figures(title: str, rivals: Rivals, reading: str) -> str:
    own = next(iter(rivals.values()))
    names = [name for name in shown_metrics(own[0].costs) if name != "buy_and_hold"]
    windows = ["Training", "Held-out"] if len(own) == 2 else ["Window"]
    tables = []
    for n in reversed(range(len(own))):
        rows = metric_rows([each[n].figures() for each in rivals.values()], names)
        caption = render.text(windows[n], "caption") + render.note(describe_window(own[n]))
        tables.append(f"<div>{caption}{render.table([['', *rivals], *rows])}</div>")
    held = ", held-out" * (len(own) == 2)
    headline = {label + held: text for label, text in metric_rows([own[-1].figures()], _HEADLINE)}
    return render.card(
        title,
        render.stats(headline),
        render.text(reading) * bool(reading),
        render.columns(*tables),
        render.note(LEGEND),
    )


def _pictures(exhibit: PlotData, among: int) -> list[str]:
    """`among` is the number of symbols that share the file."""
    stretches = STRETCHES // among
    thinned = f"Curves keep the highest and lowest value of each of {stretches:,} stretches."
    long = any(len(window) > 2 * stretches for window in exhibit.windows)
    return [
        render.card(
            "Equity and drawdown",
            render.figure("Equity and drawdown", equity_chart(exhibit, stretches)),
            render.note(thinned) * long,
        ),
        render.card("Price and trades", *_prices(exhibit, among), _trades(exhibit, among)),
        render.card("Monthly returns", render.figure("Monthly returns", monthly_chart(exhibit))),
    ]


def _prices(exhibit: PlotData, among: int) -> list[str]:
    coarse, marked = max(MOST_CANDLES // among, 400), _OVERVIEW_TRADES // min(among, 4)
    shown = price_chart(exhibit, most_candles=coarse, most_trades=marked)
    # A candle takes about the room of twelve numbers, with its time, its stop and its target.
    numbers = 12 + sum(len(pane.lines) for pane in exhibit.panes[: MOST_PANES + 1])
    fine, most = max(_DETAIL_NUMBERS // numbers // among, coarse), _DETAIL_TRADES // among
    detail, said = None, "Drag to pan, scroll to zoom, and double-click to see all."
    if shown["layout"]["meta"]["merged"] or len(exhibit.trades) > marked:
        detail = price_chart(exhibit, most_candles=fine, most_trades=most)
        if (meta := detail["layout"]["meta"])["merged"]:
            finest = format_duration(round(meta["candle_ms"] * 10**6))
            said += f" To stay small, this file holds no candles finer than {finest}. They keep"
            said += " the highs and lows, and indicators are as at their closes."
        if len(exhibit.trades) > most:
            said += f" A zoom marks the {most:,} largest of the {len(exhibit.trades):,} trades."
    return [render.figure("Price and trades", shown, detail), render.note(said)]


def _trades(exhibit: PlotData, among: int) -> str:
    made, listed = len(exhibit.trades), largest(exhibit.trades, _LISTED_TRADES // among)
    rows = [["Side", "Entry (UTC)", "Price", "Exit (UTC)", "Price", "Reason", "Profit", "Return"]]
    clock = "%Y-%m-%d %H:%M" + ":%S" * (exhibit.candles.bar_length < 60 * 10**9)
    for trade in listed.to_dict("records"):
        fills = (
            text
            for end in ("entry", "exit")
            for text in (trade[f"{end}_time"].strftime(clock), f"{trade[f'{end}_price']:,.8g}")
        )
        gain = f"{trade['profit']:+,.2f}", f"{trade['return']:+,.2%}"
        rows.append([trade["side"], *fills, trade["reason"], *gain])
    if not made:
        return render.text("No trade was made.")
    title = format_count(made, "trade")
    if len(listed) < made:
        title = f"The {len(listed):,} largest of {title}. backtest --trades FILE writes all"
    return render.folded(title, render.table(rows))
