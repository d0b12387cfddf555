"""What goes into a report's page."""

import json

import pytest

from evobt.reports.render import _dumps, shorten_paths


@pytest.mark.parametrize(
    ("sources", "notices", "shown"),
    [
        (["/home/me/a b.csv"], ["/home/me/a b.csv: gap", "a b.csv: gap"], ["a b.csv: gap"]),
        (["/home/me/ada"], ["/home/me/ada/2024.csv: gap"], ["ada/2024.csv: gap"]),
        (["/home/me/ada/20*.csv"], ["/home/me/ada/2024.csv: gap"], ["ada/2024.csv: gap"]),
        ([r"C:\bars\a.csv"], [r"C:\bars\a.csv: gap"], ["a.csv: gap"]),
        (["bars/a.csv"], ["bars/a.csv: gap"], ["bars/a.csv: gap"]),
        (["/x/a.csv", "/y/a.csv"], ["/x/a.csv: gap"], ["/x/a.csv: gap"]),
        (["/x/a.csv"], ["Try: evobt report /x/run"], ["Try: evobt report /x/run"]),
    ],
)
def test_a_notice_names_the_bars_without_their_folders(sources, notices, shown):
    assert shorten_paths(notices, sources) == shown


@pytest.mark.parametrize("name", ["é · 日本", "not Unicode: \udcff"])
def test_a_chart_keeps_every_digit_and_any_name(name):
    chart = {"name": name, "y": [0.1 + 0.2, 1e-7, 5e300, -0.0, 3, None], "shown": True}
    assert json.loads(_dumps(chart).encode()) == chart
