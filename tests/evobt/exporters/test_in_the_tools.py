"""Exported strategies in real freqtrade and in PineTS. Each tool starts once, for all of them.

`python -m benchmarks.export` is the same comparison on more strategies and bars.
"""

import os
from pathlib import Path

import pytest

import evobt
from benchmarks.export.compare import UNEXPLAINED, compare_all
from benchmarks.export.strategies import CLOCK, INDICATORS, draw, known, write
from benchmarks.export.tools import TOOLS, Case, is_installed

BARS = 450
EXAMPLES = {
    "freqtrade": ("rsi_reversion", "kama", "roi_trail", "scale_out", "pair"),
    "pine": ("rsi_reversion", "turtle", "rsi2_close", "index_future", "scale_out"),
}
SEEDS = (4, 5)
TEXT = '""" \'\'\' \\ {{ 1 }} // é"'
SUMMARY = f"Dips.\u2028raise SystemExit\n@version=4 {TEXT}"
# Names that are taken in one language or the other, and text that would end a string or a comment.
AWKWARD = f"""from evobt import *


class Trade(Strategy):
    {SUMMARY!r}

    stoploss = Float(0.001, 0.05, default=0.006)
    close = Int(5, 20, default=8)
    größe = Int(5, 20, default=12)

    def rules(self, bars):
        high, volume, np = bars.close.sma(self.close), bars.low.lowest(self.größe), bars.atr(5)
        enter_long, strategy = bars.close > high, bars.close < volume + np
        return Long(
            enter={{{TEXT!r}: enter_long & ~enter_long.ago(1), "low": strategy}},
            exit={{"roi": (trade.bars > 3) & ~enter_long, {TEXT!r}: bars.close > high + 2 * np}},
            moving_stop=trade.stop_loss(self.stoploss),
            cooldown=1,
        )
"""


def every_indicator(folder):
    """As probes, which the comparison reads. Those of a series also get one that has gaps."""
    lines = ["b, n = bars, self.near", "gaps = log(bars.close - bars.close.lowest(25))"]
    sources = [("bars.close", each) for each in INDICATORS]
    sources += [("gaps", each) for each in INDICATORS if each.startswith("x.")]
    sources += [("bars.close", f"where({each}, 1, 0)") for each in CLOCK.split()]
    # These go first, since PineTS runs all that precedes a request again.
    for other in ("bars.heikin_ashi", 'bars.resample("2h")', 'bars.other("btc")'):
        sources[:0] = [(f"{other}.close", "x.sma(n)"), ("bars.close", f"{other}.atr(n)")]
    sources += [("bars.close", "bars.heikin_ashi.supertrend(n, 2).line")]
    for number, (source, indicator) in enumerate(sources):
        lines += [f"x = {source}", f"probe_{number} = {indicator}"]
    total = " + ".join(f"probe_{number}" for number in range(len(sources)))
    lines.append(f"return Long(enter={total} > 1e99)")
    return write(folder, "Everything", lines), sources


@pytest.fixture(scope="module", params=TOOLS)
def found(request, shared, tmp_path_factory):
    if not is_installed():
        stop = pytest.fail if os.environ.get("REQUIRE_PEERS") else pytest.skip
        stop("needs freqtrade and PineTS, which `make peers` installs")
    tool, folder = request.param, tmp_path_factory.mktemp("strategies")
    files = {f"{c}USDT": next((shared / "data/coins").glob(f"{c}*")) for c in ("ETH", "BTC")}
    coins = {name: evobt.load(file).loc["2024-02-22":].iloc[:BARS] for name, file in files.items()}
    bars, btc = {"ETHUSDT": coins["ETHUSDT"]}, {"btc": ("BTCUSDT", coins["BTCUSDT"])}
    cases = [case for case in known(bars, coins) if case.name in EXAMPLES[tool]]
    for seed in SEEDS:
        reads = '"btc"' in Path(file := draw(seed, folder)).read_text()
        cases.append(Case(f"random {seed}", file, bars, others=btc if reads else {}))
    (awkward := folder / "awkward.py").write_text(AWKWARD, encoding="utf-8")
    cases.append(Case("awkward", str(awkward), bars))
    file, sources = every_indicator(folder)
    cases.append(Case("everything", file, bars, others=btc))
    if tool == "freqtrade":
        close = bars["ETHUSDT"]["close"].iloc[-1]
        rules = ["return Long(True, stop=bars.close - 50, moving_target=trade.take_profit(0.02))"]
        prices = (close, close - 49, close - 51)
        cases.append(Case("bot", write(folder, "Bot", rules), bars, prices=prices))
    agreements = dict(zip((case.name for case in cases), compare_all(tool, cases), strict=True))
    assert None not in agreements.values()
    return agreements, sources


def test_every_indicator_gives_evobts_values(found):
    agreements, sources = found
    probes = agreements["everything"].probes
    assert len(probes) > 0.9 * len(sources)  # equal ones share a name
    assert [sources[int(name[6:])] for name, differing in probes.items() if differing] == []


def test_signals_and_levels_are_equal_after_the_warm_up(found):
    for name, each in found[0].items():
        assert each.signals > 0 or name == "bot", name
        assert (each.other_signals, each.other_levels) == (0, 0), name


def test_trades_have_the_same_bars_but_for_a_listed_rule(found):
    agreements = found[0].values()
    trades = sum(each.trades for each in agreements)
    assert trades > 60
    assert sum(each.same for each in agreements) >= 0.98 * trades
    assert [each.first_differences for each in agreements if each.causes[UNEXPLAINED]] == []


def test_the_same_trades_make_the_same_money_but_for_the_listed_costs(found):
    for name, each in found[0].items():
        if (
            each.trades and not each.causes and name != "turtle"
        ):  # whose stops before the fill cost evobt more
            ours, theirs = each.returns
            assert theirs == pytest.approx(ours, abs=0.0006 * each.trades), name


def test_users_text_stays_text(found):
    trades = found[0]["awkward"].theirs
    assert {trade["entry_name"] for trade in trades} == {TEXT, "low"}
    assert TEXT in {trade["exit_name"] for trade in trades}


@pytest.mark.parametrize("found", ["freqtrade"], indirect=True)
def test_a_bot_in_dry_run_enters_keeps_its_stop_over_a_restart_and_leaves_there(found):
    bot = found[0]["bot"]
    stop = pytest.approx(bot.case.prices[0] - 50)
    entered, restarted, stopped = bot.theirs
    assert entered == restarted == [[stop, None]]
    assert stopped == [[stop, "past_stop"]]
