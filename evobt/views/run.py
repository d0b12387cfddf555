"""What the commands print for people to read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.text import Text

from backtest.costs import Costs
from backtest.hardware.fallback import Fallback
from backtest.metrics import format_metric, shown_metrics
from backtest.result import Result
from evobt.cli.inputs import Inputs
from evobt.views.format import (
    WIDTH,
    facts,
    format_count,
    format_param,
    format_placement,
    format_seconds,
    format_span,
    page,
    paragraph,
    table,
)
from evobt.views.hints import command_line
from ohlcv.candles import Candles
from optimizer.pareto import FILE, RULE, front_rows
from optimizer.results import explain_combining, metric_rows
from optimizer.run import Run, Split, early_end, holdout_warnings, how_to_read

_TITLES = {"train": "Training", "holdout": "Held-out"}

_LEGEND = (
    "All figures are after costs. Sharpe, Sortino and CAGR are annualised. Exposure is a share of "
    "the bars, and costs paid are a share of the starting capital."
)
SIMULATED = (
    "These bars are simulated, so the figures say nothing about any market. For real bars, use "
    "--data FILE or --data demo:sp500."
)
SEARCH_AGAIN = "Search again with --holdout 0.25."
_NO_TRADES = "The strategy made no trades. Try a longer window or looser entry parameters."
ALTERED = (
    "This is not the run as it was stored: its parameters, rules, bars or costs differ. Held-out "
    "figures count only for choices that were made without seeing them."
)
# Fewer trades than this cannot tell an edge from luck, by the usual rule of thumb.
_FEW_TRADES = 30
_MEMBERS = 12  # of a front, that are shown


def describe_run(
    run: Run, inputs: Inputs, files: Mapping[str, Path], *, validating: bool = False
) -> list[Text]:
    winner = Split(run.train, run.holdout)
    tried = f"{format_count(run.evaluations, 'backtest')} in {format_seconds(run.seconds)}"
    search = {
        "Search": f"{format_count(len(run.history), 'generation')} of {run.options.population:,}, "
        f"seed {run.seed}" + (f", {early_end(run)}" if early_end(run) else ""),
        **_aims(run),
        "Engine": f"{format_placement(run.engine, run.device, run.workers)}, {tried}",
        **_workers(run),
        **_fallback(run.fallback),
    }
    stored = {"Run": str(run.folder), **_files(files)}
    stored["Replay"] = command_line("backtest", "--run", str(run.folder))
    if not validating:
        stored["Validate"] = command_line("validate", str(run.folder))
    return page(
        facts(_setting(run.train, inputs) | _windows(winner) | search),
        *_front(run),
        _parameters(run.train, inputs, "Winner"),
        *(
            _titled(name, _windows(Split(own.train, own.holdout))) + _comparison(own)
            for name, own in run.symbols.items()
        ),
        _combined(run.train) + _comparison(run),
        paragraph(_LEGEND, "dim"),
        _reading(winner),
        _warnings(holdout_warnings(run.notices)),
        _simulated(run.train),
        facts(stored),
    )


def describe_backtest(
    outcome: Result | Split,
    inputs: Inputs,
    files: Mapping[str, Path],
    *,
    faithful: bool = True,
    verdict: str | None = None,
    member: int | None = None,
    seen: Sequence[str] = (),
) -> list[Text]:
    """One window, or a run's two. `faithful` says that they are the run's own figures.

    `seen` says why its held-out figures are no fresh test.
    """
    if isinstance(outcome, Split):
        first = outcome.train
        reading = _reading(outcome, member) if faithful else paragraph(ALTERED, "bold")
    else:
        first = outcome
        reading = [] if len(first.trades) else paragraph(_NO_TRADES, "bold")
    engine = {"Engine": f"{first.engine} on {first.device}", **_fallback(first.fallback)}
    judged = {"Verdict": verdict} if verdict else {}
    picked = {"Member": f"{member} of the front, in the winner's place"} if member else {}
    return page(
        facts(_setting(first, inputs) | picked | _windows(outcome) | engine | judged),
        _parameters(first, inputs, "Value"),
        *(_titled(name, _windows(own)) + _metrics(own) for name, own in outcome.symbols.items()),
        _combined(first) + _metrics(outcome),
        paragraph(_LEGEND, "dim"),
        reading,
        _warnings(seen),
        _simulated(first),
        facts(_files(files)),
    )


def by_window(split: Split) -> dict[str, Result]:
    return {"train": split.train} | ({} if split.holdout is None else {"holdout": split.holdout})


def _setting(result: Result, inputs: Inputs) -> dict[str, str]:
    costs, symbols = result.costs, list(inputs.symbols.values())
    others = [f"{name} from {other.source}" for name, other in symbols[0].others.items()]
    return {
        "Strategy": result.strategy,
        "Data": ", ".join(map(_data, symbols)),
        **({"With": ", ".join(others)} if others else {}),
        "Costs": costs.describe(),
        **({"Capital": f"{costs.capital:,.12g}"} if costs.capital != Costs.capital else {}),
    }


def _data(candles: Candles) -> str:
    bars = f"{format_count(len(candles), 'bar')} of {format_span(candles.bar_length)}"
    return f"{candles.source} ({bars}{', simulated' if candles.simulated else ''})"


def _aims(run: Run) -> dict[str, str]:
    options, combine = run.options, run.train.combine
    named = " against ".join(options.aim_names)
    aims = {
        "Aim": f"best {named}{f' ({combine} of the symbols)' if combine else ''} "
        "with at least "
        f"{format_count(options.min_trades, 'trade')} in training"
        + " on each symbol"
        * bool(combine),
        "Require": ", ".join(options.require),
        "Set": "; ".join(f"{name} is {values}" for name, values in run.genes.items()),
    }
    return {label: text for label, text in aims.items() if text}


def _front(run: Run) -> list[list[Text]]:
    if run.front is None:
        return []
    rows = front_rows(run.front, _MEMBERS)
    title = f"{format_count(len(run.front), 'member')}, on the training bars"
    if len(rows) <= len(run.front):
        title += f"; {len(rows) - 1} are shown, and {FILE} has all"
    other = "To use another, give backtest --run, validate or signal --member N."
    return [facts({"Front": title}) + table(rows), paragraph(f"{RULE} {other}", "dim")]


def _workers(run: Run) -> dict[str, str]:
    """What the workers really got, with equal ones counted together."""
    got = Counter(
        f"{report['device']}{f' {card}' if (card := report.get('visible')) else ''} "
        f"({format_count(report['threads'], 'thread')})"
        for report in run.worker_reports
    )
    lines = {"Workers": ", ".join(f"{count} on {what}" for what, count in got.items())}
    if run.worker_cap:
        lines["Cap"] = run.worker_cap
    if run.precision != "float64":
        lines["Precision"] = f"ranked in {run.precision}; the finalists and all figures in float64"
    return lines


def _fallback(fallback: Fallback | None) -> dict[str, str]:
    if fallback is None:
        return {}
    gpu = "the GPU" if fallback.device == "auto" else fallback.device
    return {"Fallback": f"from {gpu} to the CPU. {fallback.cause.splitlines()[0]}"}


def _window(result: Result) -> str:
    bars = format_count(len(result.equity), "bar") + " in all" * bool(result.symbols)
    return f"{result.start} to {result.end} ({bars})"


def _windows(outcome: Result | Split) -> dict[str, str]:
    if isinstance(outcome, Result):
        return {"Window": _window(outcome)}
    return {_TITLES[name]: _window(result) for name, result in by_window(outcome).items()}


def _titled(symbol: str, windows: Mapping[str, str]) -> list[Text]:
    return facts({"Symbol": symbol, **windows})


def _combined(result: Result) -> list[Text]:
    if result.combine is None:
        return []
    return paragraph(explain_combining(result.combine), "bold")


def _metrics(outcome: Result | Split) -> list[Text]:
    if isinstance(outcome, Result):
        columns = [("Result", outcome)]
    else:
        columns = [(_TITLES[name], result) for name, result in by_window(outcome).items()]
    return table(_metric_rows(columns, shown_metrics(columns[0][1].costs)))


def _files(files: Mapping[str, Path]) -> dict[str, str]:
    return {kind.capitalize(): str(path) for kind, path in files.items()}


def _parameters(result: Result, inputs: Inputs, heading: str) -> list[Text]:
    rows = [
        [
            gene.name,
            format_param(gene, result.params[gene.name]),
            format_param(gene, gene.decode(gene.default)),
        ]
        for gene in inputs.rules.genes
    ]
    return table([["Parameter", heading, "Default"], *rows], left=True) if rows else []


def _comparison(run: Run) -> list[Text]:
    """The windows side by side, or one below the other where their figures are too wide."""
    winner = Split(run.train, run.holdout)
    rivals = {"Winner": winner, "Defaults": run.defaults, "Buy&hold": run.buy_and_hold}
    groups: dict[str, list[tuple[str, Result]]] = {}
    for rival, split in rivals.items():
        for name, result in by_window(split).items():
            groups.setdefault(_TITLES[name], []).append((rival, result))
    names = shown_metrics(run.train.costs)
    names.remove("buy_and_hold")  # it has a column here
    columns = [column for group in groups.values() for column in group]
    wide = table(_metric_rows(columns, names), groups=list(groups))
    if max(line.cell_len for line in wide) <= WIDTH:
        return wide
    return page(*(table(_metric_rows(g, names), groups=[title]) for title, g in groups.items()))


def _metric_rows(columns: list[tuple[str, Result]], names: list[str]) -> list[list[str]]:
    rows = metric_rows([result.figures() for _, result in columns], names)
    return [["", *(heading for heading, _ in columns)], *rows]


def _reading(winner: Split, member: int | None = None) -> list[Text]:
    reading = how_to_read(held_out=bool(winner.holdout), member=member)
    if winner.holdout is None:
        return paragraph(f"{reading} {SEARCH_AGAIN}", "bold")
    metrics = winner.holdout.metrics
    trades, each = len(winner.holdout.trades), [r.metrics for r in winner.holdout.symbols.values()]
    if not trades:
        outcome = "On the held-out bars it made no trades, so there is nothing to judge it by."
    elif each:
        gained = sum((own["total_return"] or 0) > 0 for own in each)
        ahead = sum((own["total_return"] or 0) > (own["buy_and_hold"] or 0) for own in each)
        outcome = (
            f"On the held-out bars it gained on {gained} of {len(each)} symbols and beat "
            f"buy-and-hold on {ahead}, in {format_count(trades, 'trade')} in all."
        )
    else:
        earned, held = (format_metric(n, metrics[n]) for n in ("total_return", "buy_and_hold"))
        outcome = (
            f"On the held-out bars it returned {earned} in {format_count(trades, 'trade')}, and "
            f"buy-and-hold {held}."
        )
    outcome += " That is too few trades to tell an edge from luck." * (0 < trades < _FEW_TRADES)
    return paragraph(f"{reading} {outcome}", "bold")


def _warnings(said: Sequence[str]) -> list[Text]:
    return [line for text in said for line in paragraph(text, "bold yellow")]


def _simulated(result: Result) -> list[Text]:
    return paragraph(SIMULATED, "yellow") if result.simulated else []
