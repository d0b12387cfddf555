"""What every report shows, put into its template: figures, charts, parameters and assumptions."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup
from pydantic_core import PydanticSerializationError, to_json

from backtest.analysis import Analysis
from backtest.plots import PlotData
from backtest.plots.contributions import best_and_worst
from backtest.plots.sections import report_sections
from backtest.result import Result
from backtest.tables import LEGEND, describe_window, explain_combining, metric_rows, window_tables
from evobt import __version__
from evobt.reports import charts
from evobt.reports.symbols import account_listing, apart_listing
from evobt.views.run import NOT_A_MARKET, gene_table, input_facts, rule_facts
from ohlcv.candles import Candles
from ohlcv.panel import describe_symbols, each_symbol
from ohlcv.support.files import atomic_write, shell_words, write_errors
from ohlcv.symbols import without_folders
from optimizer.results import combine_results

Columns: TypeAlias = Mapping[str, Sequence[Result]]  # by heading: one window, or a run's two

_PLOTLY = "/* plotly.min.js */"  # its place in a page
_HEADLINE = ("total_return", "max_drawdown", "sharpe", "trades", "win_rate")
_NEXT_BAR = "Rules are read at a bar's close, and orders fill no earlier than the next bar."
_SAME_CLOSE = "Rules are read at a bar's close, and market orders fill at that very close."
_FILLS = (
    "A bar that touches both stop and target counts as the stop. Any size fills, with no effect on "
    "the price beyond the slippage."
)
_RUNGS = "Inside a bar, adds and partial exits fill in the order that is worse for the trade."
_SLOTS = "A slot or money that a stop or a target frees serves only the next bar."


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling them takes a third of a report's time. A cache that fails costs only that."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _templates() -> Environment:
    from backtest.engines.numba.cache import cache_folder  # which imports the engine

    folder, name = cache_folder() / "templates", f"{__version__}-{jinja2.__version__}-%s"
    templates = Environment(
        loader=PackageLoader("evobt.reports"),
        bytecode_cache=_CompiledTemplates(str(folder), name),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies |= {"json.dumps_function": _dumps, "json.dumps_kwargs": {}}
    templates.filters["packed"] = charts.packed
    return templates


def _dumps(value: object) -> str:
    """pydantic writes floats several times as fast as `json` does."""
    try:
        return to_json(value, inf_nan_mode="null").decode()
    except PydanticSerializationError:  # a file's name may not be Unicode
        return json.dumps(value, separators=(",", ":"), allow_nan=False)


def render(
    template: str,
    plot_data: Mapping[str, PlotData],
    analysis: Analysis,
    columns: Mapping[str, Columns],
    *,
    combine: str,
    advice: str,
    search: Mapping[str, str],
    notices: Sequence[str],
    **context: object,
) -> bytes:
    """`plot_data` and `columns` are by symbol, and a portfolio is one of them.

    `advice` says how to read the figures. `search` has the facts of a run's search, and `context`
    the template's own variables.
    """
    first, several = next(iter(plot_data.values())), len(plot_data) > 1
    result, symbols = first.result, {name: each.candles for name, each in plot_data.items()}
    latest = {name: each.results[-1] for name, each in plot_data.items() if not each.is_portfolio}
    charted = {name: plot_data[name] for name in best_and_worst(latest)}
    windows = {name: [one.figures() for one in each.results] for name, each in plot_data.items()}
    listing = apart_listing(windows) if several else None
    if first.is_portfolio:
        listing = account_listing(*windows.values())
    ranges = ["Searched" if search else "Range", *(gene.describe() for gene in first.rules.genes)]
    parameters = zip(gene_table(first.rules, result, "Value"), ranges, strict=True)
    capital = f"{result.costs.capital:,.12g} at the start of each window"
    traded = describe_symbols(symbols) if several else result.source
    return render_page(
        template,
        **context,
        title=f"{result.strategy} on {without_folders(traded)}",
        simulated=any(candles.simulated for candles in symbols.values()) and NOT_A_MARKET,
        advice=f"{explain_combining(combine)} {advice}" if several else advice,
        combined=several and _figures(_combined(columns, combine)),
        equities=several and charts.equities(charted),
        figures={name: _figures(columns[name]) for name in charted or columns},
        listing=listing,
        account=first.is_portfolio and charts.of_account(first),
        charts={name: charts.of_symbol(each, len(charted)) for name, each in charted.items()},
        sections=report_sections(analysis),
        own_sections={
            name: report_sections(analysis.symbols[name], len(charted))
            for name in (charted if several else ())
        },
        exact=shell_words(
            [word for n, v in result.params.items() for word in ("--set", f"{n}={v}")]
        ),
        rule=rule_facts(first.rules, result.params).get("Rule"),
        parameters=[[*row, last] for row, last in parameters],
        assumptions=input_facts(symbols, result.costs)
        | {
            "Capital": capital,
            "Fills": _describe_fills(first),
            **search,
        },
        legend=LEGEND,
        notices=shorten_paths(notices, _sources(symbols)),
    )


def render_page(template: str, **context: object) -> bytes:
    """Any page that extends page.html, in UTF-8."""
    frame = {"version": __version__, "now": datetime.now(UTC), "asset": _asset, "plotly": _PLOTLY}
    page = _templates().get_template(template).render(context, **frame)
    # Plotly's megabytes come last, and go in as the bytes that they are.
    before, _, after = page.encode(errors="replace").rpartition(_PLOTLY.encode())
    return b"".join([before, plotly_script().read_bytes(), after])


def write_report(page: bytes, path: Path) -> None:
    with write_errors(path), atomic_write(path) as scratch:
        scratch.write_bytes(page)


def shorten_paths(notices: Iterable[str], sources: Iterable[str]) -> list[str]:
    """The notices with the bars' files named as in the title, and so each notice once."""
    # A notice names a pattern's files, which begin with the folder before its first wildcard.
    paths = {re.sub(r"[/\\][^/\\]*[*?].*", "", source) for source in sources}
    names = {path: without_folders(path) for path in sorted(paths, key=len, reverse=True)}
    texts, counts = list(notices), Counter(names.values())
    for path, name in names.items():
        if counts[name] == 1:  # else only their folders tell two files apart
            texts = [text.replace(path, name) for text in texts]
    return list(dict.fromkeys(texts))


def _sources(symbols: Mapping[str, Candles]) -> list[str]:
    traded = [own for candles in symbols.values() for own in (candles, *each_symbol(candles))]
    return [each.source for own in traded for each in (own, *own.others.values())]


def _describe_fills(data: PlotData) -> str:
    said = [_SAME_CLOSE if data.rules.sides[0].fills_at_close else _NEXT_BAR, _FILLS]
    said += [_RUNGS] if data.has_rungs else []
    return " ".join([*said, _SLOTS] if data.is_portfolio else said)


def _asset(name: str) -> Markup:
    return Markup(files("evobt").joinpath(name).read_text("utf-8"))


def plotly_script() -> Path:
    """It is found without importing Plotly, which a report has no other use for."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'", name="plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def _combined(symbols: Mapping[str, Columns], combine: str) -> Columns:
    return {
        heading: [
            combine_results({name: own[heading][n] for name, own in symbols.items()}, combine)
            for n in range(len(windows))
        ]
        for heading, windows in next(iter(symbols.values())).items()
    }


def _figures(columns: Columns) -> dict[str, object]:
    """The first column's headline, and each window's title, dates and table."""
    own = next(iter(columns.values()))
    figures = {name: [each.figures() for each in results] for name, results in columns.items()}
    tables = window_tables(figures, own[0].costs)
    titles, suffix = (list(tables), ", out-of-sample") if len(own) > 1 else (["Window"], "")
    headline = metric_rows([own[-1].figures()], _HEADLINE)
    if combine := own[-1].combine:  # which tells them from the evidence's, of equal parts
        for row in headline[:3]:
            row[0] += f", {combine} of the symbols"
    return {
        "headline": [(label + suffix, text) for label, text in headline],
        "windows": list(zip(titles, map(describe_window, own), tables.values(), strict=True)),
    }
