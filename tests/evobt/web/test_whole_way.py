"""A user's way through the app, in a real browser and on real bars."""

import json
import re
import subprocess
import sys

import pandas as pd
from playwright.sync_api import expect

import evobt
from tests.evobt.web.serving import CLI


def figure(page, label):
    return page.locator(".stats > div", has=page.get_by_text(label, exact=True)).locator("dd")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def ask(page, **options):
    for label, value in options.items():
        page.get_by_role("textbox", name=re.compile(f"^{label.replace('_', ' ')}", re.I)).fill(
            value
        )
    press(page, "Initialize population")


def test_from_an_upload_to_a_verdict(app, page, tmp_path):
    bars = tmp_path / "spx.csv"
    evobt.load("demo:sp500").to_csv(bars)
    page.goto("/#/data")
    page.locator("input[type=file]").set_input_files(bars)
    expect(page.get_by_role("heading", name="spx.csv")).to_be_visible()
    expect(page.locator(".bars")).to_contain_text("5,031")

    page.get_by_role("link", name="Next: Strategy").click()
    page.get_by_role("radio", name="ema_cross").check()
    page.get_by_label("fast low").fill("500")
    page.keyboard.press("Tab")
    expect(page.get_by_role("alert")).to_contain_text("fast runs from 500 down to 100")
    press(page, "Reset")
    expect(page.get_by_label("fast low")).to_have_value("5")
    page.get_by_label("fast value").fill("30")
    page.get_by_label("slow high").fill("300")
    press(page, "Backtest")
    by_hand = evobt.backtest("ema_cross", bars, params={"fast": 30})
    expect(page.get_by_role("table", name="Trades").locator("tbody tr")).to_have_count(
        len(by_hand.trades)
    )

    page.get_by_role("link", name="Next: Search").click()
    ask(page, population="16", generations="8", seed="7", fewest_trades="3")
    expect(figure(page, "Generation")).to_have_text("1 of 8")
    press(page, "Step")
    expect(figure(page, "Generation")).to_have_text("2 of 8")
    page.keyboard.press("s")
    expect(figure(page, "Generation")).to_have_text("3 of 8")
    page.reload()
    expect(figure(page, "Generation")).to_have_text("3 of 8")
    expect(figure(page, "Engine, device and workers")).to_contain_text("1 worker")
    expect(page.locator(".chart.js-plotly-plot")).to_have_count(2)
    press(page, "Run")
    page.get_by_role("link", name="See the result").click()

    (folder,) = (app.folder / "runs").iterdir()
    flags = "--set slow=110..300 --population 16 --generations 8 --seed 7 --min-trades 3 --json"
    command = [sys.executable, CLI, "optimize", "--strategy", "ema_cross", "--data", bars]
    command += [*flags.split(), "--out", "typed"]
    typed = json.loads(subprocess.check_output(command, cwd=tmp_path))
    stored = json.loads((folder / "run.json").read_text())
    assert stored["params"] == typed["params"]
    assert stored["holdout"]["metrics"] == typed["holdout"]["metrics"]
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(each / "trials.parquet") for each in (folder, tmp_path / "typed"))
    )

    page.get_by_label("Permutations").fill("19")
    page.get_by_label("Folds").fill("2")
    press(page, "Validate")
    shown = page.get_by_role("heading", name="Verdict:")
    expect(shown).to_be_visible()
    expect(shown).to_contain_text(json.loads((folder / "validation.json").read_text())["verdict"])
    page.get_by_role("table", name="Trades").locator("tbody tr").nth(1).click()
    expect(page.locator(".prices")).to_contain_text("Trade 2:")

    settings = app.folder / ".env"
    settings.write_text("# mine\nGA_SIGMA=0.2\n")
    page.get_by_role("link", name="Settings").click()
    page.locator("[name=GA_POPULATION_SIZE]").fill("48")
    press(page, "Save")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert {"# mine", "GA_SIGMA=0.2", "GA_POPULATION_SIZE=48"} <= {
        *settings.read_text().split("\n")
    }
    page.get_by_role("link", name="Search").click()
    press(page, "New search")
    expect(page.get_by_label("Population")).to_have_attribute("placeholder", "48")


def test_a_search_goes_on_without_the_page_until_it_is_stopped(app, page):
    app.post("data/choose", {"series": ["demo:edge"]})
    app.post("strategy/pick", {"name": "seller_exhaustion"})
    app.post("search/forget")
    page.goto("/#/search")
    ask(page, population="16", generations="1000000", fewest_trades="1")
    press(page, "Run")
    state = page.locator("h1 .badge")
    expect(state).to_have_text("Running")
    page.goto("about:blank")
    left_at = (app.get("search/state")["snapshot"] or {}).get("generation", 0)

    page.goto("/#/search")
    expect(state).to_have_text("Running")
    expect(figure(page, "Generation")).not_to_have_text(f"{left_at:,} of 1,000,000")
    page.keyboard.press("p")
    expect(state).to_have_text("Paused")
    search = app.get("search/state")
    done = search["snapshot"]["generation"]
    assert done > left_at
    press(page, "Stop")
    expect(page).to_have_url(re.compile(f"#/result/{search['name']}$"))
    expect(page.locator(".command")).to_contain_text(f"--generations {done} ")

    page.goto(f"/#/search/resume/{search['name']}")
    page.get_by_label("Generations").fill(str(done + 2))
    press(page, "Extend")
    press(page, "Step")
    expect(figure(page, "Generation")).to_have_text(f"{done + 1:,} of {done + 2:,}")
