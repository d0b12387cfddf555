"""A newcomer's way from an empty folder to a verdict, with the charts really drawn."""

import json

import pandas as pd
from playwright.sync_api import expect

import evobt
from evobt.cli import main
from tests.evobt.web.pages import fact, figure, fill_in, press, upload


def in_view(chart):
    ends = chart.evaluate("chart => chart.layout.xaxis.range")
    return [pd.Timestamp(end).tz_localize(None) for end in ends]


def test_from_an_empty_folder_to_the_commands_verdict(app, drawn_page, capsys, tmp_path):
    page, bars = drawn_page, evobt.load("demo:sp500").iloc[:1200]
    bars.to_csv(file := tmp_path / "spx.csv")
    page.goto("/")
    upload(page, {"spx.csv": file.read_bytes()})
    expect(figure(page, "Bars")).to_have_text("1,200")
    expect(page.locator(".bars > [aria-busy]")).to_have_count(0)

    # The wheel scrolls the page past a chart. With Ctrl it zooms, but never beyond the bars.
    chart = page.get_by_role("figure", name="Preview")
    expect(chart.locator(".boxlayer path").first).to_be_attached()
    whole = in_view(chart)
    chart.hover()
    page.keyboard.down("Control")
    with page.expect_request("**/data/preview") as zoomed:
        page.mouse.wheel(0, 600)
    page.keyboard.up("Control")
    assert [pd.Timestamp(zoomed.value.post_data_json[end]) for end in ("start", "end")] == whole
    page.mouse.wheel(0, 300)
    page.wait_for_function("() => scrollY > 0")

    page.get_by_role("link", name="Next: Strategy").click()
    press(page, "Create")
    expect(page.get_by_role("heading", name="MyDip")).to_be_visible()
    page.get_by_label("window high").fill("60")
    page.get_by_role("link", name="Next: Search").click()
    expect(fact(page, "Searched")).to_contain_text("window 20 to 60")
    fill_in(page, {"Population": "12", "Generations": "2", "Seed": "7", "Fewest trades": "3"})
    press(page, "Search and validate")
    expect(page.get_by_role("heading", name="Verdict:")).to_be_visible()

    flags = "--set window=20..60 --population 12 --generations 2 --seed 7 --min-trades 3"
    line, out = f"optimize --strategy my_dip.py {flags} --json", tmp_path / "typed"
    assert main([*line.split(), "--data", str(file), "--out", str(out)]) == 0
    typed, (folder,) = json.loads(capsys.readouterr().out), (app.folder / "runs").iterdir()
    stored = json.loads((folder / "run.json").read_text())
    assert stored["params"] == typed["params"]
    assert stored["holdout"]["metrics"] == typed["holdout"]["metrics"]
    wanted = evobt.validate(out, workers=1, device="cpu")
    expect(page.locator(".verdict")).to_contain_text(f"Verdict: {wanted.verdict}")
    expect(page.locator(".verdict")).to_contain_text(" ".join(wanted.reasons[:3]))
    low, high = (f"{wanted.expected_sharpe[end]:z.1f}" for end in ("low", "high"))
    expect(page.get_by_role("figure", name="to expect")).to_contain_text(f"{low} {high}")
