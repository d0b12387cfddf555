"""`export` without the tools: what a file says, what is refused, and where it is written."""

import json
import re
from pathlib import Path

import pytest

import evobt
from benchmarks.export.strategies import EXAMPLES, write
from evobt import InputError, StrategyError
from evobt.cli import main
from evobt.exporters.markets import find_pair, find_ticker
from evobt.views.run import rule_facts
from optimizer.run import solution_of

TOOLS = ("freqtrade", "pine")
IN_PINE = [f for f in EXAMPLES.rglob("*.py") if f.stem != "kama" and f.parent.name != "portfolios"]
each_tool = pytest.mark.parametrize("to", TOOLS)


def exported(to, *lines, **options):
    options = {"timeframe": "1h"} | options
    return evobt.export(to=to, strategy=write(Path.cwd(), "Mine", lines), **options)


def command(capsys, *words, status=0):
    assert main(["export", *map(str, words)]) == status
    printed = capsys.readouterr()
    return " ".join((printed.err if status else printed.out).split())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "winner"
    budget = {"population": 8, "generations": 2, "min_trades": 3, "seed": 7, "device": "cpu"}
    return evobt.optimize("rsi_reversion", "demo:sp500", fee_bp=7, out=folder, **budget)


def test_pine_has_the_parameters_the_users_names_and_its_own_indicators():
    code = evobt.export(
        to="pine", strategy="rsi_reversion", params={"band": 12.5}, timeframe="4h"
    ).code
    assert code.startswith("//@version=6\n")
    for line in (
        'float band = input.float(12.5, "band")',
        "float rsi = ta.rsi(close, rsi_window)",
        "float atr = ta.atr(atr_window)",
        "float risk = stop_atr * atr",
        "bool long_entry = rsi < 50 - band",
        'if timeframe.in_seconds() != timeframe.in_seconds("240")',
    ):
        assert line in code.splitlines()
    assert "ta.rma" not in code
    assert 'alert_message = "Short entry: "' in code


def test_freqtrade_has_the_parameters_the_users_names_and_its_own_indicators():
    made = evobt.export(to="freqtrade", strategy="ema_cross", params={"fast": 150}, timeframe="1h")
    for line in (
        'fast = IntParameter(5, 150, default=150, space="buy", optimize=False)',
        'dataframe["slow"] = ta.EMA(dataframe["close"], self.slow.value)',
        'dataframe["up"] = qtpylib.crossed_above(dataframe["fast"], dataframe["slow"])',
        "startup_candle_count = 1001",
    ):
        assert line in map(str.strip, made.code.splitlines())
    config = json.loads(made.config)
    assert (config["trading_mode"], config["dry_run"], config["fee"]) == ("futures", True, 0.001)


@each_tool
def test_a_choice_between_rules_is_settled_and_the_others_drop_out(to):
    file = EXAMPLES / "macd_trend.py"
    code = evobt.export(to=to, strategy=file, params={"average": "wma"}, timeframe="1h").code
    assert "Settled   average = wma" in code
    assert re.findall(r"(wma|hma|[dt]ema)\(", code.lower()) == ["wma"]


def test_a_choice_of_numbers_stays_a_parameter():
    code = evobt.export(to="pine", strategy="seller_exhaustion", timeframe="15m").code
    assert 'input.float(0.618, "fib_level", options = [0.382, 0.5, 0.618, 0.786, 1])' in code
    assert 'int ema_fast = input.int(96, "ema_fast")' in code


def test_pine_calls_no_indicator_in_a_part_that_it_may_skip():
    code = exported(
        "pine",
        "level = where(bars.close > bars.open, bars.low.lowest(5) * 0.9, bars.low)",
        "return Long(enter=(bars.volume > 0) & (bars.close.sma(5) + 1 > level))",
    ).code
    lazy = [line for line in code.splitlines() if re.search(r" and | \? ", line)]
    assert "ta.sma" in code
    assert not any("ta." in line for line in lazy)


@pytest.mark.parametrize("file", sorted(IN_PINE), ids=lambda path: path.stem)
def test_pine_declares_each_name_once_and_each_truth_as_a_bool(file):
    """PineTS forgives both, and TradingView does not."""
    code = evobt.export(to="pine", strategy=file, timeframe="1h").code
    declared = re.findall(r"(?m)^(?:var )?(float|int|bool|string) (\w+) =", code)
    kinds = {name: kind for kind, name in declared}
    assert len(kinds) == len(declared)
    statements = re.sub(r"//.*", "", code)
    tested = re.findall(r"(?m)(?:\bif|\band|\bor|\bnot) (\w+)(?: and| or| \?|$)", statements)
    assert {kinds.get(name, "bool") for name in tested} == {"bool"}


@pytest.mark.parametrize(
    ("to", "part", "cause"),
    [
        ("freqtrade", "enter_stop=bars.high", "no stop orders to enter"),
        ("freqtrade", "size=0.5, add=Add(stop=trade.first_price + 1)", "no stop orders to add"),
        ("freqtrade", 'fill="close"', "cannot fill at that close"),
        ("freqtrade", "exit=account.drawdown > 0.1", "cannot read account.drawdown"),
        ("freqtrade", 'exit=bars.resample("3h").close < 1', "candles of 3h"),
        ("freqtrade", 'exit=bars.resample("1d", tz="Asia/Tokyo").close < 1', "in UTC"),
        ("pine", 'exit=bars.resample("4h", offset="1h").close < 1', "no tz or offset"),
        ("pine", 'exit=bars.resample("5h").close < 1', "anew each day"),
        ("pine", "exit=indicator(abs)(bars.close) < 1", "cannot run the Python function abs"),
        *((to, 'exit=bars.column("score") > 1', "no column 'score'") for to in TOOLS),
    ],
)
def test_what_a_tool_cannot_do_is_refused_with_its_line(to, part, cause):
    message = rf"(?s)Mine.py, line 12: .*{cause}.*\n +{re.escape(part)}"
    with pytest.raises(StrategyError, match=message):
        exported(to, "return Long(", "    enter=bars.close > bars.open,", f"    {part},", ")")


def test_pine_refuses_a_portfolio():
    with pytest.raises(StrategyError, match=r"rotation.py, line \d+: .* cannot run a portfolio"):
        evobt.export(to="pine", strategy=EXAMPLES / "portfolios/rotation.py", timeframe="1d")


def test_a_rule_that_is_switched_off_is_not_refused():
    source = Path(
        write(Path.cwd(), "Mine", ['return Long(self.on.requires(bars.column("x") > 1))'])
    )
    source.write_text(source.read_text().replace("    near =", "    on = Bool()\n    near ="))
    assert evobt.export(to="pine", strategy=source, params={"on": False}, timeframe="1h").code
    with pytest.raises(StrategyError, match="no column 'x'"):
        evobt.export(to="pine", strategy=source, timeframe="1h")


def test_a_function_is_copied_with_what_it_reads_or_else_refused():
    head = "from math import pi, tanh\nimport numpy\nSCALE = 3\nHIDDEN = object()\n"
    head += "def squash(x):\n    return numpy.array([tanh(v / SCALE / pi) for v in x])\n"
    source = Path(write(Path.cwd(), "Mine", ["return Long(enter=indicator(mine)(bars.close) > 0)"]))
    rules = source.read_text()
    source.write_text(f"{head}def mine(x):\n    return squash(x)\n{rules}")
    code = evobt.export(to="freqtrade", strategy=source, timeframe="1h").code
    for part in (
        "from math import tanh",
        "import numpy\n",
        "SCALE = 3",
        "pi = 3.14",
        "def squash(",
    ):
        assert part in code
    source.write_text(f"{head}def mine(x):\n    return x * len([HIDDEN])\n{rules}")
    with pytest.raises(StrategyError, match="it reads HIDDEN, which freqtrade would not have"):
        evobt.export(to="freqtrade", strategy=source, timeframe="1h")


@each_tool
def test_a_runs_file_has_its_winner_its_costs_and_its_verdict(to, run):
    made = evobt.export(run.folder, to)
    assert (made.params, made.timeframe, made.path) == (run.params, "1d", None)
    assert not list(Path.cwd().iterdir())
    for text in (
        "Run       winner",
        "Verdict   none yet",
        "7 bp commission",
        repr(run.params["band"]),
    ):
        assert text in made.code
    assert evobt.export(run, to).code == made.code


def test_a_run_that_is_only_in_memory_is_exported_too():
    budget = {"population": 8, "generations": 1, "min_trades": 3, "seed": 7, "device": "cpu"}
    run = evobt.optimize("rsi_reversion", evobt.load("demo:sp500"), fee_bp=9, **budget)
    made = evobt.export(run, "pine")
    assert (made.params, made.timeframe, made.verdict) == (run.params, "1d", None)
    assert "9 bp commission" in made.code


def test_the_verdict_is_only_for_the_runs_own_parameters_and_costs(run):
    (stored := run.folder / "validation.json").write_text('{"verdict": "no edge"}')
    try:
        made = evobt.export(run.folder, "pine")
        changed = [
            evobt.export(run.folder, "pine", **o) for o in ({"params": {"band": 11}}, {"fee_bp": 0})
        ]
    finally:
        stored.unlink()
    assert made.verdict == "no edge"
    assert "Verdict   no edge. Do not trade this with money." in made.code
    assert any("no edge" in notice for notice in made.notices)
    assert [(each.verdict, "no edge" in each.code) for each in changed] == [(None, False)] * 2


def test_trades_that_freqtrade_cannot_open_again_are_counted():
    always = "return Long(enter=True, max_bars=100{})"
    made = exported("freqtrade", always.format(""), data="demo:sp500", timeframe=None)
    assert "50 of 51 trades begin so" in made.differences[0]
    assert any("cooldown=1" in notice for notice in made.notices)
    made = exported("freqtrade", always.format(", cooldown=1"), data="demo:sp500", timeframe=None)
    assert not any("Entering again" in text for text in made.differences)


def test_the_command_writes_the_strategy_and_its_config(capsys, run):
    printed = json.loads(
        command(capsys, run.folder, "--to", "freqtrade", "--out", "bot.py", "--json")
    )
    keys = "to file config name timeframe params verdict warmup differences notices"
    assert set(printed) == set(keys.split())
    assert (printed["file"], printed["config"]) == ("bot.py", "bot.config.json")
    assert json.loads(Path("bot.config.json").read_text())["strategy"] == "RsiReversion"
    assert "class RsiReversion(IStrategy)" in Path("bot.py").read_text()
    assert "Inside a bar" in command(capsys, run.folder, "--to", "pine")
    assert Path("rsi_reversion.pine").exists()


def test_a_runs_parameters_bring_their_timeframe(capsys, run):
    words = ["--strategy", "rsi_reversion", "--params", run.folder / "best.json", "--to", "pine"]
    printed = json.loads(command(capsys, *words, "--json"))
    assert (printed["timeframe"], printed["params"]) == ("1d", run.params)


def test_only_an_earlier_export_is_replaced(capsys):
    words = ["--strategy", "breakout", "--timeframe", "1h", "--to", "freqtrade", "--out", "bot.py"]
    command(capsys, *words)
    command(capsys, *words, "--set", "channel=77")
    Path("bot.config.json").write_text('{"key": "mine"}')
    assert "is no earlier export" in command(capsys, *words, status=2)
    assert Path("bot.config.json").read_text() == '{"key": "mine"}'
    assert "default=77" in Path("bot.py").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "breakout"}, "needs to know the tool"),
        ({"strategy": "breakout", "to": "pinescript"}, "pine"),
        ({"to": "pine"}, "needs a run's folder"),
        ({"strategy": "breakout", "to": "freqtrade", "timeframe": "7m"}, "candles of 7m"),
        ({"strategy": "breakout", "to": "freqtrade", "out": "bot.txt"}, "end in .py"),
        ({"strategy": "breakout", "to": "pine", "params": {"channel": 0}}, "at least 1"),
    ],
)
def test_bad_input_gets_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        evobt.export(**{"timeframe": "1h"} | options)


@pytest.mark.parametrize(
    ("name", "pair", "ticker"),
    [
        ("data/ETHUSDT-15m.csv.gz", ("ETH", "USDT"), "ETHUSDT"),
        ("ETH/BTC", ("ETH", "BTC"), "ETHBTC"),
        ("X:ADAUSD", ("ADA", "USD"), "ADAUSD"),
        ("btc_usdc-1h.feather", ("BTC", "USDC"), "BTCUSDC"),
        ("bars/SPY-1h.csv", None, "SPY"),
        ("data/BTC.csv", None, "BTC"),
        ("bars/BTC-USD.csv", ("BTC", "USD"), "BTCUSD"),
        ("BTC/USDT:USDT", ("BTC", "USDT"), "BTCUSDT"),
        ("WBTC/USDT", ("WBTC", "USDT"), "WBTCUSDT"),
        ("WBTC_USDT-1h", ("WBTC", "USDT"), "WBTCUSDT"),
        ("WBTC.csv", None, "WBTC"),
        ("X:DOTUSD", ("DOT", "USD"), "DOTUSD"),
        ("ARBUSD", ("ARB", "USD"), "ARBUSD"),
        ("SHIBUSD", ("SHIB", "USD"), "SHIBUSD"),
        ("BTCTUSD", ("BTC", "TUSD"), "BTCTUSD"),
    ],
)
def test_a_pair_is_read_from_a_name(name, pair, ticker):
    assert (find_pair(name), find_ticker(name)) == (pair, ticker)


@pytest.mark.parametrize(
    ("names", "pairs", "said"),
    [
        (["ADA", "1INCH-1h"], ["1INCH/USDT", "ADA/USDT"], "taken to trade against USDT"),
        (["ADA", "BTCEUR"], ["ADA/EUR", "BTC/EUR"], "against EUR: ADA/EUR."),
        (["BTCUSDT", "bars"], ["BTC/USDT"], "pair_whitelist lacks bars"),
        (["2024", "Bars"], [], "pair_whitelist is empty"),
    ],
)
def test_the_whitelist_has_the_coins_that_are_named(names, pairs, said):
    bars = evobt.load("demo:sp500").iloc[:400]
    data = {name: bars * (1 + number) for number, name in enumerate(names)}
    made = evobt.export(to="freqtrade", strategy="breakout", data=data)
    assert json.loads(made.config)["exchange"]["pair_whitelist"] == pairs
    assert [said in text for text in made.notices if "whitelist" in text] == [True]
    assert "IStrategy" not in repr(made)


def test_a_discovery_is_exported_from_its_file():
    budget = {"population": 8, "generations": 1, "min_trades": 3, "seed": 7, "device": "cpu"}
    run = evobt.discover("demo:sp500", families=["oscillators"], out="found", **budget)
    made = evobt.export("found", "pine")
    assert made.name == "Discovered"
    assert "Verdict   none yet" in made.code
    assert made.params == evobt.backtest(run.strategy_file, "demo:sp500").params
    rules = "    def rules(self, bars):\n        return Long(bars.close > 0)\n"
    run.strategy_file.write_text(f"from evobt import *\nclass Edited(Strategy):\n{rules}")
    made = evobt.export("found", "pine")
    assert "none, since the rules" in made.code
    assert any("no longer makes the winner's trades" in notice for notice in made.notices)


def test_a_discoverys_late_symbol_and_its_member_are_exported_and_a_new_size_is_noticed():
    bars = evobt.load("demo:sp500").iloc[:900]
    bars.to_csv("early.csv")
    bars.iloc[300:].to_csv("late.csv")
    budget = {"population": 12, "generations": 1, "min_trades": 3, "seed": 7, "device": "cpu"}
    budget |= {"families": "shapes", "side": "long", "objective": ["sharpe", "trades"]}
    run = evobt.discover(["early.csv", "late.csv"], out="found", **budget)
    assert "Verdict   none yet" in evobt.export("found", "pine").code

    member = next(each for each in run.front.members if each.params != run.train.params)
    rule = rule_facts(solution_of(run).study.rules, member.params)["Rule"]
    assert rule != run.strategies[0].rule
    made = evobt.export("found", "pine", member=member.number)
    assert rule in made.code.replace("\n//", "")
    assert "Verdict   none yet" in made.code
    memory = evobt.discover(["early.csv", "late.csv"], **budget)
    assert evobt.export(memory, "pine", member=member.number).params == made.params

    file = run.strategy_file
    file.write_text(file.read_text().replace("enter=", "size=0.5, enter="))
    assert "none, since the rules" in evobt.export("found", "pine").code


@each_tool
def test_symbols_share_a_file_only_if_their_instruments_need_the_same_code(to):
    bars = evobt.load("demo:sp500").iloc[:50]
    rules, data = "return Long(bars.close > bars.open, units=2)", {"ES": bars, "NQ": bars * 2}

    def export(key):
        terms = {"ES": {"multiplier": 50, "lot": 1}, "NQ": {"multiplier": 50, "lot": 1} | key}
        return exported(to, rules, data=data, instruments=terms, timeframe=None)

    assert "(for ES, multiplier 50, lot 1)" in " ".join(export({"min_fee": 1}).differences)
    with pytest.raises(InputError, match=r"ES and NQ have other instruments \(multiplier, lot\)"):
        export({"multiplier": 20, "lot": 2})


def test_a_margin_limits_the_size_in_pine_and_is_a_listed_difference_in_freqtrade():
    rules = "return Long(bars.close > bars.open, size=5, max_leverage=10)"
    bars, terms = evobt.load("demo:sp500").iloc[:50], {"*": {"margin": 0.5}}
    pine, bot = (
        exported(to, rules, data=bars, instruments=terms, timeframe=None)
        for to in ("pine", "freqtrade")
    )
    capped = "math.min(long_size, math.min(long_leverage, 2))"
    assert f"quantity := {capped} * strategy.equity" in pine.code
    assert any(text.startswith("Margin: ") for text in bot.differences)


def test_a_run_in_memory_is_exported_with_its_instrument():
    budget = {"population": 4, "generations": 1, "min_trades": 1, "seed": 7, "device": "cpu"}
    bars, terms = evobt.load("demo:sp500").iloc[:900], {"*": {"lot": 0.25}}
    run = evobt.optimize("rsi_reversion", bars, instruments=terms, **budget)
    assert "math.floor(quantity / 0.25" in evobt.export(run, "pine").code


@pytest.mark.parametrize("out", [None, "stored"])
def test_a_run_brings_the_second_symbol_that_it_had_in_memory(out):
    rules = 'return Long(bars.other("btc").close.roc(2) > 0, max_bars=self.n)'
    Path("second.py").write_text(
        "from evobt import *\nclass Second(Strategy):\n    n = Int(2, 5)\n"
        f"    def rules(self, bars):\n        {rules}\n"
    )
    bars = evobt.load("demo:sp500").iloc[:300]
    budget = {"population": 4, "generations": 1, "min_trades": 1, "seed": 7, "device": "cpu"}
    run = evobt.optimize("second.py", bars, others={"btc": bars * 2}, out=out, **budget)
    code = evobt.export(run, "pine").code
    assert 'input.symbol("BTC"' in code
    assert ("Verdict   none yet" in code) == bool(out)


def test_a_name_and_a_docstring_cannot_set_the_files_encoding():
    rules = "    def rules(self, bars):\n        return Long(bars.close > bars.open)\n"
    text = f'from evobt import *\nclass Decoding(Strategy):\n    """Buy up bars."""\n{rules}'
    Path("mine.py").write_text(text)
    made = evobt.export(to="freqtrade", strategy="mine.py", timeframe="1h")
    assert "# Decoding: Buy up bars." in made.code
    compile(made.code.encode(), "exported.py", "exec")
