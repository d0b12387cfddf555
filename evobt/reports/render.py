"""A report's markup. Every text is escaped where it enters."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

from backtest.plots import Chart
from evobt import __version__

# With this the browser itself refuses any request.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; base-uri 'none'; form-action 'none'"
)


def document(title: str, lead: str, body: Iterable[str]) -> str:
    own = files("evobt")
    static, report = own / "web" / "static", own / "reports"
    styles, scripts = (
        "\n".join(each.read_text("utf-8") for each in pair)
        for pair in (
            (static / "app.css", report / "report.css"),
            (static / "chart.js", report / "report.js"),
        )
    )
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    made = f"Made by evobt {__version__} at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
</head>
<body>
<main class="screen report">
<header class="heading"><div><h1>{escape(title)}</h1>{note(lead)}</div>
<button id="theme" type="button" hidden></button></header>
{"".join(body)}
<noscript>{note("The charts need JavaScript.")}</noscript>
{note(made)}
</main>
<script>{plotly}</script>
<script type="module">{scripts}</script>
</body>
</html>
"""


def card(title: str, *markup: str, kind: str = "") -> str:
    return f'<section class="card {kind}"><h2>{escape(title)}</h2>{"".join(markup)}</section>'


def columns(*markup: str) -> str:
    return f'<div class="columns">{"".join(markup)}</div>' if any(markup) else ""


def folded(title: str, *markup: str, opened: bool = False) -> str:
    inside = f'<summary>{escape(title)}</summary><div class="stack">{"".join(markup)}</div>'
    return f"<details{' open' * opened}>{inside}</details>"


def text(words: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(words)}</p>'


def note(words: str) -> str:
    return text(words, "muted")


def command(line: str) -> str:
    return f'<div class="command"><code>{escape(line)}</code></div>'


def stats(figures: Mapping[str, str], kind: str = "stats") -> str:
    pairs = (f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in figures.items())
    return f'<dl class="{kind}">{"".join(pairs)}</dl>'


def table(rows: Sequence[Sequence[str]]) -> str:
    """A row of headings first, which may all be empty."""

    def row(cells: Sequence[str], tag: str) -> str:
        first, *others = map(escape, cells)
        rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in others)
        return f'<tr><{tag} class="text">{first}</{tag}>{rest}</tr>'

    head = f"<thead>{row(rows[0], 'th')}</thead>" * any(rows[0])
    body = "".join(row(cells, "td") for cells in rows[1:])
    return f'<div class="wide"><table>{head}<tbody>{body}</tbody></table></div>'


def figure(label: str, shown: Chart | None, detail: Chart | None = None) -> str:
    """`detail` is a finer chart of the same times, from which a zoom takes its part."""
    if shown is None:
        return ""
    charts = {"shown": _packed(shown), "detail": detail and _packed(detail), "label": label}
    data = json.dumps(charts, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<script type="application/json" class="figure">{data}</script>'


def _packed(shown: Chart) -> Chart:
    """Traces that share the first one's times do not repeat them."""
    first, *others = shown["data"] or [{}]
    rest = [trace | {"x": None} if trace["x"] is first["x"] else trace for trace in others]
    return shown | {"data": [first, *rest] if first else []}
