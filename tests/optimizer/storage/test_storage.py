import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import evobt
from backtest.costs import Costs
from evobt.api.repeat import repeat_words
from ohlcv.loader import open_candles
from optimizer.storage.catalog import compare_runs, describe_run
from optimizer.storage.folder import fresh_folder, write_folder
from optimizer.storage.schema import read_run
from strategy.base import trace
from strategy.builtin import BUILT_IN


def search(data="demo:sp500", **options):
    options = {"population": 8, "generations": 2, "seed": 3, "min_trades": 1} | options
    return evobt.optimize("ema_cross", data, **options)


def everything():
    return sorted(path.as_posix() for path in Path().rglob("*"))


def test_a_stored_run_replays_from_another_folder(monkeypatch, tmp_path):
    bars = evobt.load("demo:sp500")
    bars.iloc[:-50].to_parquet("bars.parquet")
    run = search("bars.parquet", out="runs/one", fee_bp=2)
    folder = run.folder.resolve()
    monkeypatch.chdir(tmp_path)
    stored = read_run(folder)
    assert (stored.costs, stored.seed) == (Costs(2, 5), 3)
    for (start, end), result in ((stored.train, run.train), (stored.holdout, run.holdout)):
        again = evobt.backtest(
            stored.rules.spec, stored.data, params=stored.params, start=start, end=end, fee_bp=2
        )
        assert again.metrics == result.metrics
    assert json.loads((folder / "best.json").read_text())["params"] == run.params
    assert pd.read_parquet(folder / "trials.parquet").equals(run.trials)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "history.csv", index_col=0), run.history)

    longer = open_candles(bars)
    assert stored.has_data(longer)
    assert not stored.has_data(open_candles(bars.iloc[1:]))
    assert stored.has_rules(trace(BUILT_IN["ema_cross"], longer.bar_length))
    assert not stored.has_rules(trace(BUILT_IN["breakout"], longer.bar_length))


def test_a_run_from_a_frame_names_no_data():
    stored = read_run(search(evobt.load("demo:sp500"), out="run", holdout=0).folder)
    assert (stored.data, stored.holdout) == (None, None)


def test_the_working_directory_can_take_a_run_if_it_is_empty():
    search(out=".")
    assert {"best.json", "history.csv", "run.json", "trials.parquet"} <= {*everything()}


@pytest.mark.parametrize("out", ["taken", "taken/file", "taken/file/run", "x" * 300, "a\0", "", 7])
def test_a_folder_that_cannot_take_a_run_is_refused_before_the_search(out):
    Path("taken").mkdir()
    Path("taken/file").write_text("mine")
    reports = []
    with pytest.raises(evobt.InputError, match="folder"):
        search(out=out, progress=reports.append)
    assert not reports
    assert everything() == ["taken", "taken/file"]


def test_a_folder_is_claimed_from_the_start():
    def rival(progress):
        with pytest.raises(evobt.InputError, match="already exists"):
            search(out="run")

    run = search(out="run", progress=rival)
    assert read_run("run").params == run.params


@pytest.mark.parametrize("exists", [False, True])
def test_writers_at_once_each_get_a_whole_folder(exists):
    if exists:
        Path("run").mkdir()

    def write(number):
        return write_folder(Path("run"), dict.fromkeys("abc", bytes([number])))

    with ThreadPoolExecutor(6) as pool:
        folders = list(pool.map(write, range(6)))
    for number, folder in enumerate(folders):
        assert [path.read_bytes() for path in folder.iterdir()] == [bytes([number])] * 3


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), evobt.InputError)],
)
def test_a_failed_first_write_leaves_nothing(monkeypatch, exists, fault, raised):
    def fail(descriptor):
        raise fault

    if exists:
        Path("run").mkdir()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        search(out="run")
    assert everything() == ["run"] * exists


def test_a_search_that_fails_at_once_leaves_nothing():
    def faulty(metrics):
        return 1 / 0

    with pytest.raises(evobt.InputError):
        search(out="runs/run", objective=faulty)
    with pytest.raises(ZeroDivisionError):
        search(out="runs/run", progress=faulty)
    assert not everything()


def test_a_search_with_no_result_leaves_nothing():
    with pytest.raises(evobt.NoResultError, match=r"min_trades, 9,999.*seed was 3"):
        search(out="runs/run", min_trades=9999)
    assert not everything()


def test_a_newer_or_damaged_run_is_refused():
    path = search(out="run").folder / "run.json"
    text = path.read_text()
    good = json.loads(text)
    no_slippage = {key: value for key, value in good["settings"].items() if key != "slippage_bp"}
    for content, words in [
        (json.dumps({"format": 99}), "format 99.*Upgrade"),
        (text[:200], "damaged"),
        ("[]", "damaged: it has no format"),
        (json.dumps(good | {"params": [1]}), "damaged: params"),
        (json.dumps(good | {"train": {"from": "soon", "to": "late"}}), "damaged: train.from"),
        (json.dumps(good | {"settings": good["settings"] | {"fee_bp": -1}}), "damaged: fee_bp"),
        (json.dumps(good | {"settings": no_slippage}), "damaged: it has no settings.slippage_bp"),
    ]:
        path.write_text(content)
        with pytest.raises(evobt.InputError, match=f"run.json .*{words}"):
            read_run("run")
    with pytest.raises(evobt.InputError, match="not a run's folder"):
        read_run("absent")


def places(document):
    """Each holder and key in it. One entry stands for the closes, and one for the metrics."""
    keys = list(document) if isinstance(document, dict) else range(len(document))
    for key in keys[:1] if "sharpe" in keys or len(keys) > 40 else keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


def test_whatever_is_wrong_in_a_record_gives_a_message_and_no_traceback():
    bars = evobt.load("demo:sp500")
    bars.iloc[:1500].to_parquet("a.parquet")
    bars.iloc[50:1500].to_parquet("b.parquet")
    Path("own.py").write_text("def f(m):\n    return m['cagr']\n")
    run = search(["a.parquet", "b.parquet"], out="run", objective="own.py:f", genes={"fast": 9})
    document = json.loads((path := run.folder / "run.json").read_text())
    for holder, key in list(places(document)):
        right = holder[key]
        for holder[key] in (None, "x", {}):
            path.write_text(json.dumps(document))
            with suppress(evobt.InputError):
                repeat_words(read_run("run"))
                json.dumps(compare_runs("run", "run"), allow_nan=False)
            assert describe_run(run.folder)["state"] in ("finished", "damaged")
        holder[key] = right


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_not_unicode_is_stored(caplog):
    caplog.set_level("ERROR", "evobt")  # xdist dies on a captured notice that holds the name
    name = os.fsdecode(b"bars\xff.csv")
    evobt.load("demo:sp500").iloc[:1500].to_csv(name)
    assert read_run(search(name, out="run").folder).source == name


def test_the_library_says_that_a_hold_out_was_seen_before():
    search(out="runs/first")
    for run in search(out="runs/second", seed=4), evobt.resume("runs/second"):
        assert any("seen 2 times" in notice for notice in run.notices)


def test_fresh_folders_differ_and_stay_under_the_runs_directory():
    one, other = (fresh_folder("runs", "../my dip.py:Dip") for _ in range(2))
    assert one != other
    assert one.parent == Path("runs")
    assert "-my-dip-Dip-" in one.name
