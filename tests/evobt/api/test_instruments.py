"""Instruments, from the user's data and flags to a stored run and all that reopens it."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt.api.inputs import Sources, resolve
from evobt.api.repeat import repeat_words
from evobt.api.runs import open_run
from evobt.cli import main
from ohlcv.instrument_tables import read_instruments
from ohlcv.instruments import Instrument
from ohlcv.loader import open_candles
from ohlcv.options import DataOptions
from ohlcv.panel import traded_symbols
from optimizer.storage.schema import read_run
from tests.evobt.cli.test_commands import Outcome, refused

pytestmark = pytest.mark.usefixtures("few_draws")

EXAMPLE = Path(evobt.__file__).parents[1] / "examples" / "instruments.toml"
FREE = {"fee_bp": 0, "slippage_bp": 0}
TINY = "--population 8 --generations 2 --min-trades 1 --seed 7 --workers 1 --device cpu"
TERMS = {"lot": 1, "min_fee": 1, "spread": "spread", "funding": "funding"}
BROKER = '[A]\nlot = 1\nspread = "spread"\nfunding = "funding"\n[B]\nlot = 5\nmin_fee = 2\n[C]\n'
STRATEGIES = """
from evobt import Int, Long, Strategy

class Trend(Strategy):
    window = Int(5, 40, default=10)

    def rules(self, bars):
        mean = bars.close.sma(self.window)
        return Long(enter=bars.close > mean, exit=bars.close < mean)

class Hold(Strategy):
    def rules(self, bars):
        return Long(enter=bars.close > 0, max_bars=2, units=3)
"""
TREND, HOLD = "own.py:Trend", "own.py:Hold"


def walk(seed=0, price=100.0, length=960):
    """Hourly bars with a spread, and funding every eight hours."""
    random, hours = np.random.default_rng(seed), np.arange(length)
    close = price * np.exp(np.cumsum(random.normal(0, 0.003, length)))
    opens = np.append(price, close[:-1])
    columns = {
        "open": opens,
        "high": np.maximum(opens, close) * 1.001,
        "low": np.minimum(opens, close) * 0.999,
        "close": close,
        "spread": price * random.uniform(1e-4, 3e-4, length),
        "funding": np.where(hours % 8, np.nan, random.uniform(0, 3e-4, length)),
    }
    times = pd.date_range("2024-01-01", periods=length, freq="h", tz="UTC", name="time")
    return pd.DataFrame(columns, times)


@pytest.fixture(autouse=True)
def _files(_work_in_an_empty_folder):
    Path("own.py").write_text(STRATEGIES)
    Path("broker.toml").write_text(BROKER)
    Path("bars").mkdir()
    walk().to_csv("bars/A.csv")
    walk(1).drop(columns=["spread", "funding"]).to_csv("bars/B.csv")


@pytest.fixture
def cli(capsys):
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())


def notices_of(bars, terms, strategy=TREND, **costs):
    return " ".join(evobt.backtest(strategy, bars, instruments={"*": terms}, **costs).notices)


def test_a_file_a_frame_candles_and_flags_pay_the_same_by_hand(cli):
    bars = walk()
    terms = {"*": {"multiplier": 10, "fee_per_unit": 2, "spread": "spread"}}
    first, *rest = (
        evobt.backtest(HOLD, data, instruments=terms, **FREE)
        for data in (bars, "bars/A.csv", open_candles(bars, extra=("spread",)))
    )
    spreads = bars["spread"].shift().loc[first.fills["time"]].to_numpy()
    assert first.fills["fee"][:-1].to_numpy() == pytest.approx((3 * 2 + 3 * 10 * spreads / 2)[:-1])
    flags = "--multiplier 10 --fee-per-unit 2 --spread spread --fee-bp 0 --slippage-bp 0"
    line = f"backtest --strategy {HOLD} --data bars/A.csv {flags}"
    printed = cli(f"{line} --json").json
    assert printed["instruments"] == first.instruments == terms
    for metrics in (printed["metrics"], *(each.metrics for each in rest)):
        assert metrics == pytest.approx(first.metrics)
    assert "Traded as multiplier 10, fee_per_unit 2, spread from 'spread'" in cli(line).out


def test_longer_bars_have_the_last_spread_and_the_funding_since_the_open_before():
    bars = walk()
    bars.loc[bars.index[23], "spread"] = np.nan
    given = read_instruments({"*": TERMS})
    sources = Sources(
        strategy=TREND, data=bars, options=DataOptions(timeframe="1d"), instruments=given
    )
    days = resolve(sources).candles.columns
    assert days["spread"][:2].tolist() == bars["spread"].iloc[[22, 47]].tolist()
    due = bars["funding"].resample("1D", closed="right", label="right").sum()
    assert days["funding"] == pytest.approx(due.to_numpy()[:-1])
    loaded = evobt.load(bars, timeframe="3h", extra=["funding"])
    assert "the rest goes unpaid" in notices_of(loaded, {"funding": "funding"})


def test_a_symbol_has_only_its_own_instruments_columns():
    walk(2).to_csv("bars/C.csv")
    given = read_instruments("broker.toml")
    inputs = resolve(Sources(strategy=TREND, universe="bars", instruments=given))
    assert inputs.symbols["B"].instrument == Instrument(lot=5, min_fee=2)
    assert inputs.symbols["A"].columns.keys() >= {"spread", "funding"}
    assert inputs.symbols["C"].fingerprint == open_candles("bars/C.csv").fingerprint
    assert [text.split(",")[0] for text in inputs.notices] == ["bars/C.csv has the column 'spread'"]


def test_evaluate_does_not_reuse_the_instruments_of_an_earlier_call():
    bars, one = walk(), pd.DataFrame([{"window": 10}])
    fees = [
        evobt.evaluate(TREND, bars, one, instruments={"*": {"min_fee": fee}}, **FREE)["fees"][0]
        for fee in (1, 2)
    ]
    assert fees[1] == pytest.approx(2 * fees[0])


@pytest.mark.parametrize(
    ("columns", "terms", "said"),
    [
        ({}, {"spread": "sprad"}, "Did you mean 'spread'?"),
        ({"spread": np.nan}, {"spread": "spread"}, "has no values"),
        ({"spread": -0.01}, {"spread": "spread"}, "is -0.01 at 2024-01-01"),
        ({"spread": 12}, {"spread": "spread"}, "counts points"),
        ({"<SPREAD>": 12}, {"spread": "<SPREAD>"}, "counts points"),
        ({}, {"spread": 0.01, "spread_unit": 0.01}, "no spread column"),
        ({"<SPREAD>": 30}, {"spread": "<SPREAD>", "spread_unit": 1}, "not in pips"),
        ({"funding": 2.0}, {"funding": "funding"}, "the whole position"),
        ({}, {"spread": 50}, "not in pips"),
        ({}, {"tick": 50}, "not what a tick is worth"),
    ],
)
def test_terms_that_do_not_fit_the_bars_are_refused(columns, terms, said):
    with pytest.raises(evobt.InputError, match=re.escape(said)):
        notices_of(walk().assign(**columns), terms)


def test_bars_with_only_prices_have_no_spread_column():
    with pytest.raises(evobt.InputError, match="Use a file or a DataFrame that has it"):
        notices_of("demo:sp500", {"spread": "spread"})


def test_a_column_that_load_dropped_is_asked_for():
    with pytest.raises(evobt.InputError, match=re.escape("extra=['spread']")):
        notices_of(evobt.load("bars/A.csv"), {"spread": "spread"})


def test_metatraders_spread_in_points_is_paid_as_the_messages_say(cli):
    bars = walk(price=1300).drop(columns=["spread", "funding"]).round(2)
    bars.assign(**{"<SPREAD>": 20 + np.arange(len(bars)) % 7}).to_csv("gold.csv")
    line = f"--strategy {HOLD} --data gold.csv --multiplier 0.5 --fee-bp 0 --slippage-bp 0"
    advice = re.search("To pay it, give (.*) with (.*)[.]", cli(f"backtest {line}").err)
    assert advice[2] == "--spread-unit 0.01"
    line += f" {advice[1]}"
    assert "by the prices' decimals is 0.01." in cli(f"backtest {line}").err
    assert "Check the spread_unit" in cli(f"backtest {line} --spread-unit 0.00001").err
    paid = cli(f"backtest {line} {advice[2]} --json").json
    # Three units of half an ounce pay half of the 20 points at the first close.
    assert paid["fills"][0]["fee"] == pytest.approx(3 * 0.5 * 0.20 / 2)
    assert not any("spread" in text.lower() for text in paid["notices"])

    in_price = bars.assign(spread=(20 + np.arange(len(bars)) % 7) / 100)
    terms = {"*": {"multiplier": 0.5, "spread": "spread"}}
    same = evobt.backtest(HOLD, in_price, instruments=terms, **FREE)
    assert paid["metrics"] == pytest.approx(same.metrics)
    searched = f"{line.replace(HOLD, TREND)} {advice[2]} {TINY}"
    run = cli(f"optimize {searched} --out gold --json").json
    assert run["holdout"]["metrics"]["fees"] > 0
    assert cli("backtest --run gold --json").json["metrics"] == run["holdout"]["metrics"]


def test_suspect_columns_get_a_notice_and_sound_ones_none():
    bars = walk()
    assert notices_of(bars, TERMS, **FREE) == ""
    assert "not in pips" in notices_of(walk(price=150), {"spread": 1.2}, **FREE)
    assert "filled forward" in notices_of(bars.ffill(), TERMS, **FREE)
    assert "in percent" in notices_of(bars.assign(funding=bars["funding"] * 100), TERMS, **FREE)
    assert "the column 'spread', which is not used" in evobt.backtest(TREND, bars).notices[0]
    metatrader = bars.rename(columns={"spread": "<SPREAD>"})
    assert "MetaTrader's points" in notices_of(metatrader, {"lot": 1})
    assert notices_of(metatrader, {"spread": 0.01}, **FREE) == ""


def test_default_rates_on_top_of_an_instruments_costs_get_a_notice():
    bars = walk(price=1.1).drop(columns="spread")
    bars.iloc[:, :4] *= 1.1 / bars["close"].iloc[-1]
    said = notices_of(bars, {"spread": 0.0001})
    assert "default 5 bp commission and 5 bp slippage: 0.0011 in price" in said
    assert "give slippage_bp=0." in notices_of(bars, {"spread": 0.0001}, fee_bp=0)
    assert notices_of(bars, {"lot": 1}) == ""


def test_a_capital_below_one_lot_is_explained(cli):
    bars, future = walk(price=5000), {"multiplier": 50, "lot": 1, "margin": 0.1}
    said = notices_of(bars, future, capital=50_000)
    assert "with no size an entry buys only the equity" in said
    assert "dropped, because size was under a lot" in said
    assert "and ties up" in notices_of(bars, future, HOLD)
    assert "too small" not in notices_of(bars, future, HOLD, capital=100_000)
    outcome = cli(f"optimize --strategy {TREND} --data bars/B.csv --lot 1000 {TINY}")
    assert outcome.status == 1
    assert "too small to trade B" in " ".join(outcome.err.split())


@pytest.mark.parametrize(
    ("name", "price"), [("AAPL", 200), ("ES", 5000), ("EURUSD", 1.1), ("BTCUSDT", 60_000)]
)
def test_each_example_trades_in_its_lots(name, price):
    result = evobt.backtest(TREND, {name: walk(price=price)}, instruments=EXAMPLE, capital=1e6)
    lots = result.fills["units"].abs() / result.instruments["*"]["lot"]
    assert len(lots) > 20
    assert lots.to_numpy() == pytest.approx(lots.round().to_numpy())


@pytest.mark.parametrize(
    "given",
    [
        "--data bars/A.csv --instruments broker.toml --timeframe 2h --tick 0.01",
        "--data bars/A.csv --data bars/B.csv --instruments broker.toml",
        "--universe bars --max-positions 2 --instruments broker.toml",
    ],
)
def test_a_run_keeps_its_instruments_when_their_file_is_gone(cli, given):
    search = f"optimize --strategy {TREND} {given} --fee-bp 0 --slippage-bp 0 {TINY}"
    found = cli(f"{search} --out run --json").json
    longer = cli(f"{search} --generations 3 --out longer --json").json
    Path("broker.toml").unlink()
    run = read_run("run")
    assert run.settings.instruments == found["instruments"]
    assert json.loads(Path("run/best.json").read_text())["instruments"] == found["instruments"]
    assert open_run(run, Sources()).rules.has_instruments

    replayed = cli("backtest --run run --json").json
    assert (replayed["holdout"], replayed["notices"]) == (found["holdout"], [])
    assert cli(f"{shlex.join(repeat_words(run))} --json").json["holdout"] == found["holdout"]
    assert "spread from" in evobt.report("run").path.read_text(encoding="utf-8")
    assert "Traded as" in cli("validate run --permutations 2 --folds 1 --workers 1 --details").out
    latest = Sources(data="bars/A.csv") if run.symbols else Sources()  # as signal opens them
    now = traded_symbols(open_run(run, latest, exact=False, latest=True).symbols)
    assert now["A"].instrument.columns == ("spread", "funding")
    assert cli(f"signal run {'--data bars/A.csv' * bool(run.symbols)}").status == 0
    assert cli("resume run --generations 3 --workers 1 --json").json["train"] == longer["train"]
    assert read_run("run").settings.instruments == found["instruments"]


def test_a_replay_says_which_terms_differ_and_blames_no_bars(cli):
    data = f"--strategy {TREND} --data bars/A.csv --fee-bp 0 --slippage-bp 0"
    assert cli(f"optimize {data} --lot 1 --spread spread {TINY} --out run").status == 0
    changed = cli("backtest --run run --spread 0.25 --json").json
    assert changed["instruments"] == {"*": {"lot": 1, "spread": 0.25}}
    (notice,) = changed["notices"]
    assert "had other instruments (lot 1, spread from 'spread')" in notice
    assert "--capital 10000" in cli("backtest --run run --capital 500 --json").json["notices"][0]
    Path("best.json").write_bytes(Path("run/best.json").read_bytes())
    for file in ("best.json", "run/best.json"):
        said = " ".join(cli(f"backtest {data} --params {file} --json").json["notices"])
        assert "than this backtest (none)" in said
        assert "has changed" not in said

    record = json.loads(Path("run/run.json").read_text())
    record["settings"]["instruments"]["*"]["lot"] = -1.0
    Path("run/run.json").write_text(json.dumps(record))
    refused(cli, "backtest --run run", "is damaged", "the lot of")


def test_a_pool_pays_what_one_process_does():
    data, options = {"A": walk(), "B": walk(1)}, {"population": 8, "generations": 2, "seed": 1}
    alone, pooled = (
        evobt.optimize(TREND, data, instruments={"*": TERMS}, workers=n, **FREE, **options).trials
        for n in (1, 2)
    )
    assert pooled.equals(alone)
    assert (pooled[["fees", "holding_cost"]] > 0).all(axis=None)


def test_bad_flags_and_outputs_are_refused(cli):
    line = f"backtest --strategy {TREND} --data bars/A.csv"
    refused(cli, f"{line} --margin 5%", "--margin must be")
    refused(cli, f"{line} broker.toml", "--instruments broker.toml")
    refused(cli, f"{line} --instruments broker.toml --trades broker.toml", "reads that file")
    assert "Traded as lot 2" in cli(f"check --strategy {TREND} --data bars/B.csv --lot 2").out
