"""The Data and Settings screens, in a real browser."""

import gzip
import re
import threading

import pytest
from playwright.sync_api import expect

import evobt
from optimizer.storage.schema import read_run
from tests.evobt.web.pages import (
    TINY,
    beside,
    enter,
    fact,
    field,
    figure,
    fill_in,
    go,
    press,
    tab,
    upload,
)
from tests.ohlcv.download.providers import KEY, Reply, Server, hours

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
    return start_app(environment={"POLYGON_BASE_URL": vendor.url, "GA_SIGMA": "0.2"})


@pytest.fixture(autouse=True)
def env(app):
    (path := app.folder / ".env").unlink(missing_ok=True)
    return path


def write_hours(path, first=0):
    """Hourly bars from the start of 2024, whose times have no zone."""
    own = evobt.load("demo:noise").iloc[first : first + 700]
    times = [f"2024-01-{1 + hour // 24:02} {hour % 24:02}:00" for hour in range(700)]
    own.set_axis(times).rename_axis("time").to_csv(path)


def source(page, name):
    return page.get_by_title(name, exact=True)


def download(page, ticker, first, last):
    form = page.get_by_role("form", name="Download bars")
    for label, text in {"Ticker": ticker, "Timeframe": "1h", "From": first, "To": last}.items():
        form.get_by_label(re.compile(f"^{label}")).fill(text)
    press(page, "Download")
    return form


def test_real_bars_are_uploaded_read_and_charted(app, page, shared):
    file = shared / "data" / "SPY-1h.csv.gz"
    bars = evobt.load(file)
    page.goto("/#/data")
    upload(page, {file.name: file.read_bytes()})
    expect(figure(page, "Bars")).to_have_text(f"{len(bars):,}")
    expect(page.locator(".facts")).to_contain_text("gzipped")
    assert (app.folder / "data" / file.name).read_bytes() == file.read_bytes()
    expect(page.locator(".bars > [aria-busy]")).to_have_count(0)
    highest = "chart => chart.redraw().then(() => Math.max(...chart.data[0].high))"
    assert page.locator(".chart").evaluate(highest) == pytest.approx(bars["high"].max())

    enter(field(page, "Timeframe"), "soon")
    expect(beside(page, "Timeframe")).to_contain_text("soon")
    enter(field(page, "Timeframe"), "1d")
    enter(field(page, "From (UTC)"), "2020-01-01")
    days = evobt.load(file, timeframe="1d").loc["2020-01-01":]
    expect(figure(page, "Bars")).to_have_text(f"{len(days):,}")
    page.reload()
    expect(field(page, "Timeframe")).to_have_value("1d")


def test_each_file_keeps_its_own_time_zone_all_the_way_into_a_run(app, page):
    write_hours(app.folder / "tokyo.csv")
    write_hours(app.folder / "london.csv", 700)
    page.goto("/#/data")
    source(page, "tokyo.csv").click()
    page.get_by_text("Reading options of tokyo.csv").click()
    enter(field(page, "Time zone"), "Asia/Tokyo")
    first = figure(page, "First bar (UTC)")
    for name, time in (("tokyo.csv", "15:00"), ("london.csv", "00:00"), ("tokyo.csv", "15:00")):
        source(page, name).click()
        expect(first).to_contain_text(time)
    page.get_by_role("button", name="Add london.csv").click()
    page.get_by_label("Symbol shown").select_option(label="london.csv")
    expect(first).to_have_text("2024-01-01 00:00")
    expect(field(page, "Time zone")).to_have_value("")

    go(page, "Strategy")
    page.get_by_role("radio", name="ema_cross").check()
    page.get_by_label("slow high").fill("120")
    page.goto("/#/search/new")
    expect(fact(page, "Read with")).to_have_text("Time zone: Asia/Tokyo (tokyo)")
    fill_in(page, TINY | {"Fewest trades": "0"})
    press(page, "Initialize population")
    press(page, "Stop")
    expect(fact(page, "Read with")).to_have_text("Time zone: Asia/Tokyo (tokyo.csv)")
    run = read_run(next((app.folder / "runs").iterdir()))
    assert [each.first for each in run.traded] == ["2023-12-31T15:00:00Z", "2024-01-01T00:00:00Z"]
    tab(page, "Trades")  # which reads the files again, as the run did
    expect(page.get_by_role("heading", name="Price and trades of tokyo")).to_be_visible()


def test_a_second_symbol_that_is_deleted_blocks_nothing(app, page):
    write_hours(file := app.folder / "index.csv")
    page.goto("/#/data")
    page.get_by_text("Second symbols").click()
    press(page, "Add")
    expect(beside(page, "Name in the rules")).to_be_visible()
    field(page, "Name in the rules").fill("index")
    field(page, "Its bars").select_option("working:index.csv")
    press(page, "Add")
    expect(page.get_by_text("index = index.csv")).to_be_visible()
    file.unlink()
    source(page, "demo:sp500").click()
    expect(figure(page, "Bars")).to_have_text("5,031")
    go(page, "Strategy")
    expect(page.locator(".finding")).to_contain_text("second symbol index is gone")
    expect(fact(page, "Bars")).to_have_text("1d of demo:sp500")
    go(page, "Data")
    expect(page.get_by_text("Its file is no longer there")).to_be_visible()


def test_bad_files_are_each_explained_and_mended_replaced_or_deleted(app, page):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/#/data")
    cut = gzip.compress(BARS.encode())[:40]
    upload(page, {"idea.py": "print()", "empty.csv": "", "cut.csv.gz": cut})
    refusals = [re.compile(f"^{words}") for words in ("idea.py can hold", "empty.csv is empty")]
    expect(page.get_by_role("alert")).to_have_text([*refusals, re.compile("cut short")])
    upload(page, {"cut.csv.gz": gzip.compress(BARS.encode())})
    expect(figure(page, "Bars")).to_have_text("20")
    press(page, "Delete file")
    expect(source(page, "cut.csv.gz")).to_have_count(0)
    assert not list((app.folder / "data").glob("cut*"))

    rows = "".join(f"0{n}/0{n}/2024,10,12,9,11\n" for n in (1, 2)) + "03/04/2024,10,12,9,11\n"
    upload(page, {"unclear.csv": HEADER + rows})
    expect(beside(page, "Order of dates")).to_contain_text("“Order of dates” set to day-first")
    field(page, "Order of dates").select_option("day-first")
    expect(figure(page, "Last bar (UTC)")).to_have_text("2024-04-03 00:00")

    upload(page, {"word.csv": BARS + "2024-01-21,10,12,9,abc\n2024-01-22,10,12,9,11\n"})
    expect(beside(page, "Mend or drop impossible bars")).to_contain_text("'abc' is not a number")
    page.get_by_label("Mend or drop").check()
    expect(figure(page, "Bars")).to_have_text("21")
    assert "--" not in page.locator("main").text_content()


@pytest.mark.not_on_windows("such file names")
def test_a_hostile_file_name_stays_text(app, page):
    (app.folder / HOSTILE).write_text("<script>alert(1)</script>")
    page.goto("/#/data")
    source(page, HOSTILE).click()
    expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("alert").filter(has_text=HOSTILE)).to_be_visible()
    assert page.locator("main img, main script").count() == 0
    upload(page, {HOSTILE: BARS})
    expect(page.get_by_role("heading", name="img_src_x_onerror_alert_1.csv")).to_be_visible()


def test_settings_are_checked_kept_until_saved_and_the_key_stays_behind(page, env):
    env.write_text("# mine\nOTHER=1\nBACKTEST_FEE_BP=5  # the broker's\n")
    before, answers = env.read_text(), []
    page.on("response", lambda answer: "/api/settings" in answer.url and answers.append(answer))
    page.goto("/#/settings")
    expect(page.get_by_text("GA_SIGMA in the environment outranks this.")).to_be_visible()
    field(page, "Polygon key").fill(KEY)
    enter(field(page, "Commission (bp)"), "-1")
    expect(beside(page, "Commission (bp)")).to_contain_text("“Commission (bp)” must be at least 0")
    assert env.read_text() == before

    field(page, "Engine").select_option("numba")
    fill_in(page, {"Mutation size": "0.3", "Commission (bp)": "7.5"})
    go(page, "Runs")
    go(page, "Settings")
    expect(page.get_by_text("Not saved, so not in force")).to_be_visible()
    assert KEY not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    press(page, "Save")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    expect(page.get_by_text("is saved, but has no effect")).to_be_visible()
    expect(figure(page, "A search would use")).to_contain_text("numba on cpu")
    kept = before.replace("=5", "=7.5") + "EVOBT_ENGINE=numba\nGA_SIGMA=0.3\n"
    assert env.read_text() == f"{kept}POLYGON_API_KEY={KEY}\n"
    expect(field(page, "Polygon key")).to_have_value("")
    assert not any(KEY in answer.text() for answer in answers)

    field(page, "Capital").fill("5")
    press(page, "Remove the key")
    expect(page.get_by_placeholder("None is saved")).to_be_visible()
    assert env.read_text() == f"{kept}POLYGON_API_KEY=\n"
    expect(field(page, "Capital")).to_have_value("5")


def test_a_faulty_env_file_blanks_no_screen_and_is_mended_in_settings(page, env):
    env.write_text("GA_SEED='1\n")
    for screen in ("settings", "data"):
        page.goto(f"/#/{screen}")
        expect(page.get_by_role("alert").first).to_contain_text("Line 1 of .env cannot be read")
        expect(page.get_by_role("heading", level=1)).to_have_text(screen.title())
    env.write_text("GA_SEED=abc\nGA_HOLDOUT=2\n")
    page.reload()
    expect(figure(page, "Bar length")).to_have_text("15m")
    go(page, "Settings")
    expect(beside(page, "Seed")).to_contain_text("“Seed” (line 1 of .env) must be a whole number")
    enter(field(page, "Seed"), "3")
    expect(beside(page, "Hold-out")).to_be_visible()
    assert env.read_text().startswith("GA_SEED=3\n")


def test_a_download_that_fails_out_of_sight_is_told_until_it_is_seen(page, vendor, env):
    go_on = threading.Event()
    vendor.faults = {len(vendor.requests) + 1: lambda reply: go_on.wait(60) and reply}
    env.write_text("POLYGON_API_KEY=wrongKey_42\n")
    page.goto("/#/data")
    expect(download(page, "X:FAIL", "2024-01-01", "2024-01-31")).to_contain_text("Asking for")
    go(page, "Runs")
    go_on.set()
    told = page.locator("#ended")
    expect(told).to_contain_text("The download of X:FAIL failed. Polygon refused the key")
    page.reload()
    expect(told).to_contain_text("Check “Polygon key”")
    assert "wrongKey" not in page.content()  # though the vendor repeats it
    told.get_by_role("link", name="Open").click()
    expect(page.locator("form").get_by_role("alert")).to_contain_text("refused the key")
    expect(told).to_be_empty()


def test_a_download_is_cancelled_at_once_goes_on_and_joins_other_series(app, page, vendor, env):
    env.write_text(f"POLYGON_API_KEY={KEY}\n")
    vendor.faults = {len(vendor.requests) + 3: Reply({}, 429, (("Retry-After", "100"),))}
    page.goto("/#/data")
    form = download(page, "X:ADAUSD", "2024-01-01", "2024-01-31")
    expect(form).to_contain_text("Waiting 100 s")
    page.reload()
    press(page, "Cancel")
    expect(form).to_contain_text("Cancelled")

    go_on = threading.Event()
    vendor.faults = {len(vendor.requests) + 2: lambda reply: go_on.wait(60) and reply}
    expect(download(page, "X:ADAUSD", "2024-01-01", "2024-01-31")).to_contain_text("Downloaded")
    source(page, "demo:sp500").click()
    go_on.set()
    expect(form).to_contain_text("744 bars are stored, of which 545 are new.")
    expect(figure(page, "Bars")).to_have_text("5,031")  # the pick of meanwhile stays
    press(page, "Use X:ADAUSD")
    expect(figure(page, "Bars")).to_have_text("744")

    download(page, "X:ADAUSD", "2024-02-01", "2024-02-10")
    expect(form).to_contain_text("984 bars are stored, of which 240 are new.")
    expect(figure(page, "Bars")).to_have_text("984")

    write_hours(app.folder / "beside.csv")
    page.reload()
    source(page, "X:ADAUSD").click()
    expect(form.get_by_label("Ticker")).to_have_value("X:ADAUSD")
    expect(form.get_by_label("From")).to_have_value("2024-01-01")
    page.get_by_role("button", name="Add beside.csv").click()
    go(page, "Strategy")
    expect(fact(page, "Bars")).to_have_text("1h of X:ADAUSD, beside, traded apart")


def test_a_volume_that_is_always_zero_is_shown_as_none(app):
    file = app.folder / "zeros.csv"
    file.write_text("time,open,high,low,close,volume\n2024-01-01,2,3,1,2,0\n2024-01-02,2,3,1,2,0\n")
    assert not app.post("data/reading", {"series": [{"name": "working:zeros.csv"}]})["volume"]
    file.unlink()
