"""The summary of a run or a backtest that the commands print, and its parts that reports share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from backtest.analysis import Analysis
from backtest.analysis.tables import brief_table, symbol_benchmark_table
from backtest.analysis.window import benchmark_name, own_benchmark
from backtest.costs import Costs
from backtest.hardware.fallback import Fallback
from backtest.metrics import format_metric
from backtest.result import Result
from backtest.tables import (
    ACCOUNT_LEGEND,
    LEGEND,
    WINDOWS,
    Table,
    describe_window,
    exact_values,
    explain_combining,
    metric_table,
    parameter_table,
    side_by_side,
)
from evobt.api.hints import command_line
from evobt.views.format import format_count, format_param, format_placement, format_seconds
from evobt.views.symbols import FEW_SYMBOLS, account_blocks, apart_blocks, describe_data
from evobt.views.terminal import WIDTH, facts, page, paragraph, table
from ohlcv.candles import Candles
from ohlcv.demo import BASKET
from ohlcv.instrument_tables import describe_tables, tables_of
from ohlcv.panel import traded_symbols
from optimizer.options import SearchOptions
from optimizer.pareto import RULE, front_rows
from optimizer.run import FEW_TRADES, Run, Split, solution_of
from optimizer.storage.tables import BEST, FRONT
from optimizer.summary import early_end, holdout_warnings, how_to_read, run_tables
from strategy.rules import Rules

if TYPE_CHECKING:
    from evobt.api.replay import Replay

NOT_A_MARKET = "These bars are simulated, so the figures say nothing about any market."
SIMULATED = f"{NOT_A_MARKET} For real bars, use --data FILE or --data demo:sp500."
SEARCH_AGAIN = "Search again with --holdout 0.25."
_NO_TRADES = "The strategy made no trades. Try a longer window or looser entry parameters."
_ONE_ACCOUNT = "To trade the symbols in one account, add --max-positions N."
ALTERED = (
    "This is not the run as it was stored: its parameters, rules, bars or costs differ. "
    "Out-of-sample figures count only for choices that were made without seeing them."
)
_MEMBERS = 12  # of a front, that are shown


def run_summary(run: Run, files: Mapping[str, Path], *, validating: bool) -> list[Text]:
    """The out-of-sample result and its caveats come first, and how it was found last."""
    study = solution_of(run).study
    rules, symbols = study.rules, study.symbols
    winner = Split(run.train, run.holdout)
    tried = f"{format_count(run.evaluations, 'backtest')} in {format_seconds(run.seconds)}"
    ranges = "; ".join(f"{name} is {values}" for name, values in run.genes.items())
    search = {
        "Search": f"{format_count(len(run.history), 'generation')} of {run.options.population:,}, "
        f"seed {run.seed}" + (f", {early_end(run)}" if early_end(run) else ""),
        **objective_facts(run.options, len(symbols)),
        **({"Set": ranges} if ranges else {}),
        "Engine": f"{format_placement(run.engine, run.device, run.workers)}, {tried}",
        **_workers(run),
        **_fallback(run.fallback),
    }
    parameters = gene_table(rules, run.train, "Winner")
    stored = {"Run": str(run.folder), **_files(files)}
    if run.strategy_file:
        stored["File"] = str(run.strategy_file)
    stored["Replay"] = command_line("backtest", "--run", str(run.folder))
    if not validating:
        stored["Validate"] = command_line("validate", str(run.folder))
    return page(
        _interpretation(winner),
        _warnings(holdout_warnings(run.notices)),
        _simulated(run.train),
        facts(_inputs(run.train, symbols, study.universe) | _windows(winner)),
        _discovered(run),
        *(
            facts({"Symbol": name} | _windows(Split(own.train, own.holdout))) + _comparison(own)
            for name, own in (run.symbols if len(symbols) <= FEW_SYMBOLS else {}).items()
        ),
        *_figures(winner, _comparison(run), run.analyze()),
        [] if run.strategies else _parameters(parameters, f"{BEST} and --json have"),
        *_front(run),
        facts(search),
        facts(stored),
    )


def backtest_summary(
    outcome: Result | Split,
    analysis: Analysis,
    replay: Replay,
    files: Mapping[str, Path],
    verdict: str | None,
) -> list[Text]:
    """One window, or a run's two."""
    rules, symbols, member = replay.inputs.rules, replay.inputs.symbols, replay.member
    if isinstance(outcome, Split):
        first = outcome.train
        advice = _interpretation(outcome, member) if replay.faithful else paragraph(ALTERED, "bold")
    else:
        first = outcome
        advice = [] if len(first.trades) else paragraph(_NO_TRADES, "bold")
    inputs = _inputs(first, symbols, replay.inputs.sources.universe)
    engine = {"Engine": f"{first.engine} on {first.device}", **_fallback(first.fallback)}
    judged = {"Verdict": verdict} if verdict else {}
    picked = {"Member": f"{member} of the front, in the winner's place"} if member else {}
    rule = rule_facts(rules, first.params)
    return page(
        advice,
        _warnings(replay.holdout_warnings),
        _simulated(first),
        facts(inputs | picked | rule | _windows(outcome) | judged),
        *(
            facts({"Symbol": name} | _windows(own)) + _metrics(own)
            for name, own in (outcome.symbols if len(symbols) <= FEW_SYMBOLS else {}).items()
        ),
        *_figures(outcome, _metrics(outcome), analysis),
        [] if rule else _parameters(gene_table(rules, first, "Value"), "--json has"),
        facts(engine | _files(files)),
    )


def by_window(split: Split) -> dict[str, Result]:
    return {"train": split.train} | ({} if split.holdout is None else {"holdout": split.holdout})


def gene_table(rules: Rules, result: Result, heading: str) -> Table:
    """The parameters beside their defaults, with each duration also as time."""
    columns = {heading: result.params, "Default": rules.decode(rules.defaults)}
    return parameter_table(
        {
            title: {gene.name: format_param(gene, values[gene.name]) for gene in rules.genes}
            for title, values in columns.items()
        }
    )


def input_facts(
    symbols: Mapping[str, Candles], costs: Costs, universe: object = None
) -> dict[str, str]:
    first = next(iter(traded_symbols(symbols).values()))
    others = [f"{name} from {other.source}" for name, other in first.others.items()]
    return {
        "Data": describe_data(symbols, universe),
        **({"With": ", ".join(others)} if others else {}),
        "Costs": costs.describe(),
        **instrument_facts(symbols),
    }


def instrument_facts(symbols: Mapping[str, Candles]) -> dict[str, str]:
    return {"Traded as": describe_tables(tables)} if (tables := tables_of(symbols)) else {}


def objective_facts(options: SearchOptions, symbols: int) -> dict[str, str]:
    best = f"best {' against '.join(options.objective_names)}"
    least = f"with at least {format_count(options.min_trades, 'trade')} in-sample"
    several = f"{best} ({options.combine} of the symbols) {least} on each symbol"
    required = {"Require": ", ".join(options.require)} if options.require else {}
    return {"Objective": several if symbols > 1 else f"{best} {least}", **required}


def _inputs(result: Result, symbols: Mapping[str, Candles], universe: object) -> dict[str, str]:
    capital = result.costs.capital
    return {
        "Strategy": result.strategy,
        **input_facts(symbols, result.costs, universe),
        **({"Capital": f"{capital:,.12g}"} if capital != Costs.capital else {}),
    }


def _front(run: Run) -> list[list[Text]]:
    if run.front is None:
        return []
    rows = front_rows(run.front, _MEMBERS)
    title = f"{format_count(len(run.front), 'member')}, on the in-sample bars"
    if len(rows) <= len(run.front):
        title += f"; {len(rows) - 1} are shown, and {FRONT} has all"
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


def _windows(outcome: Result | Split) -> dict[str, str]:
    if isinstance(outcome, Result):
        return {"Window": describe_window(outcome)}
    return {WINDOWS[name]: describe_window(result) for name, result in by_window(outcome).items()}


def rule_facts(rules: Rules, params: Mapping[str, object]) -> dict[str, str]:
    """A discovery's candidate in words, since its genes say little."""
    if not rules.grammar:
        return {}
    from optimizer.discovery.writing import describe_params

    rule = describe_params(rules, params)
    return {"Rule": rule} if rule else {}


def _discovered(run: Run) -> list[Text]:
    if not run.strategies:
        return []
    winner, *others = run.strategies
    lines = [Text("Winner", "bold"), *paragraph(winner.rule)]
    if others:
        lines += [Text(), Text("Others that trade differently, on the in-sample bars", "bold")]
    for each in others:
        sharpe, trades = (format_metric(name, each.metrics[name]) for name in ("sharpe", "trades"))
        file = f", {each.file.name}" if each.file else ""
        lines += paragraph(f"{each.rule} (Sharpe {sharpe}, {trades} trades{file})", bullet="- ")
    return lines


def _parameters(rows: Table, where: str) -> list[Text]:
    lines = table(rows, left=True) if rows[1:] else []
    if any(map(any, exact_values(rows))):
        lines += paragraph(f"Values are rounded. {where} the exact ones.", "dim")
    return lines


def _brief(analysis: Analysis) -> list[list[Text]]:
    """The standard report in a few rows."""
    if not own_benchmark(analysis):
        return [table(brief_table(analysis))]
    against = facts({"Benchmark": benchmark_name(analysis)})
    if not analysis.symbols:
        return [against + table(brief_table(analysis))]
    where = facts({"Window": WINDOWS[analysis.window]} if analysis.window else {})
    return [table(brief_table(analysis)), against + where + table(symbol_benchmark_table(analysis))]


def _figures(outcome: Result | Split, metrics: list[Text], analysis: Analysis) -> list[list[Text]]:
    """The table of `metrics`, with what several symbols add to it, and the legend."""
    brief = _brief(analysis)
    if isinstance(outcome, Result):
        first, windows = outcome, {"Result": outcome}
    else:
        first, windows = outcome.train, {WINDOWS[n]: own for n, own in by_window(outcome).items()}
    if first.max_positions is not None:
        legend = paragraph(f"{LEGEND} {ACCOUNT_LEGEND}", "dim")
        return [metrics, *brief, *account_blocks(windows), legend]
    if first.combine is None:
        return [metrics, *brief, paragraph(LEGEND, "dim")]
    combined = paragraph(f"{explain_combining(first.combine)} {_ONE_ACCOUNT}", "bold")
    return [*apart_blocks(windows), combined + metrics, *brief, paragraph(LEGEND, "dim")]


def _metrics(outcome: Result | Split) -> list[Text]:
    if isinstance(outcome, Result):
        return table(metric_table({"Result": outcome.figures()}, outcome.costs))
    columns = {WINDOWS[name]: result.figures() for name, result in by_window(outcome).items()}
    return table(metric_table(columns, outcome.train.costs))


def _files(files: Mapping[str, Path]) -> dict[str, str]:
    return {kind.capitalize(): str(path) for kind, path in files.items()}


def _comparison(run: Run) -> list[Text]:
    """The windows side by side, or one below the other where their figures are too wide."""
    tables = run_tables(run)
    wide = table(side_by_side(list(tables.values())), groups=list(tables))
    if max(line.cell_len for line in wide) <= WIDTH:
        return wide
    return page(*(table(side_by_side([one]), groups=[title]) for title, one in tables.items()))


def _interpretation(winner: Split, member: int | None = None) -> list[Text]:
    advice = how_to_read(held_out=bool(winner.holdout), member=member)
    if winner.holdout is None:
        return paragraph(f"{advice} {SEARCH_AGAIN}", "bold")
    metrics, who = winner.holdout.metrics, "the winner" if member is None else f"member {member}"
    trades, each = len(winner.holdout.trades), [r.metrics for r in winner.holdout.symbols.values()]
    if not trades:
        outcome = f"Out-of-sample, {who} made no trades, so there is nothing to judge it by."
    elif each:
        gained = sum((own["total_return"] or 0) > 0 for own in each)
        ahead = sum((own["total_return"] or 0) > (own["buy_and_hold"] or 0) for own in each)
        outcome = (
            f"Out-of-sample, {who} gained on {gained} of {len(each)} symbols and beat "
            f"buy-and-hold on {ahead}, in {format_count(trades, 'trade')} in all."
        )
    else:
        earned, held = (format_metric(n, metrics[n]) for n in ("total_return", "buy_and_hold"))
        outcome = (
            f"Out-of-sample, {who} returned {earned} in {format_count(trades, 'trade')}, and "
            f"buy-and-hold {held}."
        )
    if 0 < trades < FEW_TRADES:
        outcome += " That is too few trades to tell an edge from luck."
    return paragraph(outcome, "bold") + paragraph(advice)


def _warnings(warnings: Sequence[str]) -> list[Text]:
    return [line for text in warnings for line in paragraph(text, "bold yellow")]


def _simulated(result: Result) -> list[Text]:
    if not result.simulated:
        return []
    many = result.source.startswith(BASKET)
    return paragraph(
        f"{NOT_A_MARKET} For real bars, use --universe FOLDER." if many else SIMULATED, "yellow"
    )
