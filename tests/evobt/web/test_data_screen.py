"""The Data and Settings screens, in a real browser."""

import gzip
import threading

import pytest
from playwright.sync_api import expect

import evobt
from tests.ohlcv.download.providers import KEY, Server, hours

HOSTILE = "<img src=x onerror=alert(1)>.csv"
HEADER = "time,open,high,low,close\n"
BARS = HEADER + "".join(f"2024-01-{day:02},10,12,9,11\n" for day in range(1, 21))


@pytest.fixture(scope="module")
def vendor():
    server = Server()
    server.stamps = hours("2024-01-01", 24 * 60)
    yield server
    server.close()


@pytest.fixture(scope="module")
def app(start_app, vendor):
    return start_app(environment={"POLYGON_BASE_URL": vendor.url, "GA_GENERATIONS": "3"})


@pytest.fixture(autouse=True)
def _start_afresh(app):
    (app.folder / ".env").unlink(missing_ok=True)
    app.post("data/choose", {"series": ["demo:sp500"]})


def upload(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def figure(page, label):
    return page.locator(".stats div").filter(has=page.get_by_text(label, exact=True)).locator("dd")


def enter(control, text):
    control.fill(text)
    control.press("Enter")


def test_real_bars_are_uploaded_read_and_drawn(app, page, shared):
    source = shared / "data" / "SPY-1h.csv.gz"
    bars = evobt.load(source)
    page.goto("/#/data")
    upload(page, source.name, source.read_bytes())
    expect(figure(page, "Bars")).to_have_text(f"{len(bars):,}")
    expect(page.locator(".facts")).to_contain_text("gzipped")
    assert (app.folder / "data" / source.name).read_bytes() == source.read_bytes()
    drawn = "Math.max(...document.querySelector('.chart')?.data?.[0].high ?? [])"
    expect(page.locator(".bars > [aria-busy]")).to_have_count(0)
    expect(page.locator(".chart .boxlayer path").first).to_be_attached()
    assert page.evaluate(drawn) == pytest.approx(bars["high"].max())

    enter(page.get_by_label("Timeframe"), "1d")
    enter(page.get_by_label("From (UTC)"), "2020-01-01")
    days = evobt.load(source, timeframe="1d").loc["2020-01-01":]
    expect(figure(page, "Bars")).to_have_text(f"{len(days):,}")
    page.reload()
    expect(page.get_by_label("Timeframe")).to_have_value("1d")


def test_further_and_second_symbols_are_chosen(app, page):
    page.goto("/#/data")
    page.get_by_role("button", name="Add demo:noise").click()
    page.get_by_label("Symbol shown").select_option(label="demo:noise")
    expect(page.locator(".bars")).to_contain_text("demo:noise are simulated")
    page.get_by_text("Second symbols").click()
    page.get_by_label("Name in the rules").fill("index")
    page.get_by_label("Its bars").select_option("demo:edge")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_text("index = demo:edge")).to_be_visible()
    chosen = app.get("data/draft")["data"]
    assert chosen["series"] == ["demo:sp500", "demo:noise"]
    assert chosen["others"] == {"index": "demo:edge"}


def test_a_bad_file_is_explained_and_options_settle_it(page):
    page.goto("/#/data")
    upload(page, "cut.csv.gz", gzip.compress(BARS.encode())[:40])
    expect(page.get_by_role("alert")).to_contain_text("cut short")

    rows = "".join(f"0{n}/0{n}/2024,10,12,9,11\n" for n in (1, 2)) + "03/04/2024,10,12,9,11\n"
    upload(page, "unclear.csv", (HEADER + rows).encode())
    expect(page.get_by_role("alert")).to_contain_text("--dates")
    page.get_by_label("Order of dates").select_option("day-first")
    expect(figure(page, "Last bar (UTC)")).to_have_text("2024-04-03 00:00")

    upload(page, "impossible.csv", (BARS + "2024-01-21,10,8,12,11\n").encode())
    expect(page.get_by_role("alert")).to_contain_text("impossible highs and lows (1)")
    page.get_by_label("Mend or drop").check()
    expect(page.get_by_text("Mended: impossible highs and lows (1)")).to_be_visible()


def test_a_hostile_file_name_stays_text(app, page):
    (app.folder / HOSTILE).write_text("<script>alert(1)</script>")
    page.goto("/#/data")
    page.get_by_title(HOSTILE, exact=True).click()
    expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script").count() == 0
    upload(page, HOSTILE, BARS.encode())
    expect(page.get_by_role("heading", name="img_src_x_onerror_alert_1.csv")).to_be_visible()


def test_settings_are_checked_and_saved_and_the_key_stays_behind(app, page):
    env = app.folder / ".env"
    env.write_text("# mine\nOTHER=1\nBACKTEST_FEE_BP=5  # the broker's\n")
    before, answers = env.read_text(), []
    page.on("response", lambda answer: "/api/" in answer.url and answers.append(answer))
    page.goto("/#/settings")
    expect(page.get_by_text("GA_GENERATIONS in the environment outranks this.")).to_be_visible()
    page.get_by_label("Polygon key").fill(KEY)
    enter(page.locator("[name=BACKTEST_FEE_BP]"), "-1")
    expect(page.get_by_role("alert")).to_contain_text("BACKTEST_FEE_BP: fee_bp must be at least 0")
    assert env.read_text() == before

    page.locator("[name=EVOBT_ENGINE]").select_option("numba")
    page.locator("[name=GA_GENERATIONS]").fill("9")
    enter(page.locator("[name=BACKTEST_FEE_BP]"), "7.5")
    expect(page.get_by_role("status")).to_have_text("Saved")
    expect(page.get_by_text("GA_GENERATIONS is saved, but has no effect")).to_be_visible()
    expect(figure(page, "A search would use")).to_contain_text("numba on cpu")
    assert env.read_text() == before.replace("=5", "=7.5") + (
        f"EVOBT_ENGINE=numba\nGA_GENERATIONS=9\nPOLYGON_API_KEY={KEY}\n"
    )
    expect(page.get_by_label("Polygon key")).to_have_value("")
    assert not any(KEY in answer.text() for answer in answers)
    page.get_by_role("button", name="Remove the key").click()
    expect(page.get_by_placeholder("None is saved")).to_be_visible()
    assert KEY not in env.read_text()


def test_a_download_shows_progress_is_cancelled_and_goes_on(app, page, vendor):
    go_on = threading.Event()
    vendor.faults = {len(vendor.requests) + 4: lambda reply: go_on.wait(60) and reply}
    (app.folder / ".env").write_text("POLYGON_API_KEY=wrongKey_42\n")
    page.goto("/#/data")
    form = page.get_by_role("form", name="Download bars")

    def ask():
        form.get_by_label("Ticker").fill("X:ADAUSD")
        form.get_by_label("Bar length").fill("1h")
        form.get_by_label("First day").fill("2024-01-01")
        enter(form.get_by_label("Last day"), "2024-01-31")

    ask()
    expect(page.get_by_role("alert")).to_contain_text("Polygon refused the key")
    assert "wrongKey" not in page.content()  # though the vendor repeats it

    app.post("settings", {"POLYGON_API_KEY": KEY})
    ask()
    expect(form.get_by_role("status")).to_contain_text("Downloaded 199 bars")
    page.reload()
    form.get_by_role("button", name="Cancel").click()
    expect(form.get_by_role("status")).to_contain_text("Cancelling")
    go_on.set()
    expect(form.get_by_role("status")).to_contain_text("Cancelled")

    ask()
    expect(form.get_by_role("status")).to_have_text("744 bars are stored, of which 445 are new.")
    expect(page.get_by_role("heading", name="X:ADAUSD")).to_be_visible()
    expect(figure(page, "Bars")).to_have_text("744")
