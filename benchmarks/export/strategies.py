"""The strategies that are compared: the built-in ones, the examples, and random ones."""

import random
from pathlib import Path

from benchmarks.export.tools import Case
from strategy.builtin import BUILT_IN

EXAMPLES = Path(__file__).parents[2] / "examples"

# Every indicator of docs/indicators.md. `b` is some bars, `x` a series and `n` a window.
OF_SERIES = """x.sma(n) x.ema(n) x.rma(n) x.wma(n) x.hma(n) x.dema(n) x.tema(n) x.sum(n)
    x.highest(n) x.lowest(n) x.std(n) x.std(n,sample=True) x.zscore(n) x.zscore(n,sample=True)
    x.rsi(n) x.stoch_rsi(n).k x.stoch_rsi(n).d x.roc(n) x.slope(n) x.linreg(n) x.linreg(n,2)
    x.pivot_high(n,3).level x.pivot_low(4,n).level x.correlation(b.volume,n) x.ago(n)
    x.macd(n,2*n,9).line x.macd(n,2*n,9).signal x.macd(n,2*n,9).histogram x.bollinger(n,2).upper
    x.bollinger(n,1.5,sample=True).lower log(abs(x)) sqrt(abs(x)) exp(x/x.highest(n))
    round(x.zscore(n)*3) x.zscore(n).round(1) minimum(x,x.ago(n)) maximum(x,x.sma(n))
    where(b.close>b.open,x,x.ago(n)) where(b.close>b.open,x,float("nan")).fillna(x.sma(n))
    x.value_when(b.close.crosses_above(b.close.sma(n))) x.crosses_below(x.ago(n)).bars_since()
    (x>x.ago(2)).count(n) (x>x.ago(3)).ago(n).count(5) x.pivot_high(n,2).confirmed.bars_since()
    recursive(lambda p:p+(x-p)/n,start=x) recursive(lambda p:(p+p.ago(1).fillna(x)+x)/3,start=x)
    recursive(lambda u,v:(maximum(x,u-abs(u)/500),(u+v+x)/3),start=(x,x))[1]"""
OF_BARS = """b.hl2 b.hlc3 b.ohlc4 b.hlcc4 b.true_range b.atr(n) b.keltner(n,2).upper
    b.keltner(n,1.5,10).lower b.donchian(n).middle b.stochastic(n).k b.stochastic(n).d
    b.williams_r(n) b.cci(n) b.adx(n).adx b.adx(n).plus_di b.adx(n).minus_di b.mfi(n) b.cmf(n)
    (b.obv-b.obv.ago(n)) b.vwap(n) b.session_vwap() b.session_vwap("America/New_York","09:00")
    b.supertrend(n,2).line where(b.supertrend(n,1.5).up,b.low,b.high) b.sar() b.sar(0.03,0.3)
    b.ichimoku(n).conversion b.ichimoku(n).span_a b.ichimoku(n).span_b b.pivot_levels().r2
    b.pivot_levels().s3 b.heikin_ashi.open b.heikin_ashi.high"""
CLOCK = """bars.hour()<20 bars.hour("Asia/Tokyo")>3 bars.minute("Asia/Kolkata")==30
    bars.weekday()!=5 bars.weekday("America/New_York")<5 bars.month()!=2 bars.day("Asia/Tokyo")>3
    bars.time_between("22:00","16:00",tz="Europe/London")
    ~bars.session_ends("18:00",tz="America/New_York")"""
INDICATORS = [
    each.replace("lambda_", "lambda ")
    for each in f"{OF_SERIES} {OF_BARS}".replace("lambda ", "lambda_").split()
]

HEAD = """from evobt import *


class {name}(Strategy):
    near = Int(6, 14, default={near})
    far = Int(15, 30, default={far})
    width = Float(1.0, 4.0, default={width})

    def rules(self, bars):
"""


def known(bars, basket):
    """Every built-in strategy and example. `bars` has ETHUSDT, and `basket` also BTCUSDT."""
    files = sorted(EXAMPLES.rglob("*.py"))
    cases = [Case(name, name, bars) for name in BUILT_IN]
    for file in files:
        case = Case(file.stem, str(file), bars)
        if file.parent.name == "portfolios":
            case.data = dict(list(basket.items())[:2]) if file.stem == "pair" else basket
        if file.stem == "oversold_bounce":
            case.others = {"btc": ("BTCUSDT", basket["BTCUSDT"])}
        cases.append(case)
    return cases


def write(folder, name, lines, **defaults):
    defaults = {"near": 9, "far": 20, "width": 2.0} | defaults
    source = HEAD.format(name=name, **defaults) + "".join(f"        {line}\n" for line in lines)
    (path := Path(folder, f"{name}.py")).write_text(source)
    return str(path)


def draw(seed, folder):
    """A strategy's file. Consecutive seeds go through all indicators, and all ways to manage."""
    rng = random.Random(seed)
    lines = ["atr = bars.atr(14)"]
    for place in range(3):
        lines += _condition(rng, f"test_{place}", INDICATORS[(3 * seed + place) % len(INDICATORS)])
    clock = f" & ({rng.choice(CLOCK.split())})" if rng.random() < 0.3 else ""
    lines.append(f"allowed = (test_1 | test_2){clock}")
    style = rng.choice(["market"] * 6 + ["stop", "limit", "rungs", "close"])
    sides = [_side(rng, sign, style) for sign in rng.choice([(1,), (-1,), (1, -1), (1, -1)])]
    lines.append(f"return {', '.join(sides)}")
    defaults = {"near": rng.randint(6, 14), "far": rng.randint(15, 30), "width": rng.uniform(1, 4)}
    return write(folder, f"Random{seed}", lines, **defaults)


def _condition(rng, name, indicator):
    bars = rng.choice(
        ["bars"] * 7 + ["bars.heikin_ashi", 'bars.resample("2h")', 'bars.other("btc")']
    )
    if ("heikin" in indicator and "heikin" in bars) or "session" in indicator:
        bars = "bars"
    source = rng.choice(
        ["b.close"] * 3 + ["b.hlc3", "b.volume", "b.close.rsi(7)", "b.high / (b.high - b.low)"]
    )
    window = rng.choice(["self.near", "self.far", "self.far / 2", "10"])
    sign, rival = rng.choice("<>"), rng.choice(["sma", "ema", "ago"])
    return [
        f"b, n = {bars}, {window}",
        f"x = {source}",
        f"{name}_value = {indicator}",
        # A small factor, so that a series which stands still is not compared with itself.
        f"{name} = {name}_value {sign} 1.00037 * {name}_value.{rival}(7)",
    ]


def _side(rng, sign, style):
    towards, against = "+-"[::sign]
    turn = "test_0 & ~test_0.ago(1)" if sign > 0 else "~test_0 & test_0.ago(1)"
    choices = {
        "exit": [
            "~test_1 & ~test_2",
            '{"faded": ~test_1 & ~test_2, "stale": (trade.bars > 9) & (trade.profit < 0)}',
            "trade.net_profit > 0.013",
        ],
        "stop": [f"bars.close {against} self.width * atr"],
        "target": [f"bars.close {towards} 3.1 * atr"],
        "trail": ["2.3 * atr"],
        "max_bars": ["self.far", "12"],
        "cooldown": ["3", "self.near"],
        "moving_stop": [
            "trade.stop_loss(0.017)",
            "(trade.stop_loss(0.03), trade.break_even(0.008, lock=0.001))",
            "trade.trailing_stop(0.01, after=0.012)",
            "trade.follow(bars.close.sma(self.far), gap=atr)",
            f"trade.best {against} 3 * trade.at_signal(atr)",
            f"trade.best {against} self.width * atr",
        ],
        "moving_target": [
            "trade.take_profit(0.02, net=True)",
            'trade.roi([(0, 0.03), (self.near, 0.015), ("1d", 0.004)])',
            f"bars.close.sma(self.far) {towards} 2 * atr",
        ],
    }
    parts = {name: rng.choice(each) for name, each in choices.items() if rng.random() < 0.35}
    if not parts.keys() & {"exit", "max_bars", "trail"}:
        parts["max_bars"] = "2 * self.far"
    if "stop" in parts and rng.random() < 0.5:
        parts |= {"risk": "0.01", "max_leverage": rng.choice(["1", "3"])}
    if style in ("stop", "limit"):
        parts[f"enter_{style}"] = f"bars.close {towards if style == 'stop' else against} 0.3 * atr"
    if style == "close":
        parts["fill"] = '"close"'
    if style == "rungs":
        parts.pop("risk", None)
        parts["size"] = "0.3"
        step = "trade.at_signal(atr)"
        parts |= rng.choice(
            [
                {"add": f"Add(limit=trade.first_price {against} {step})"},
                {"add": f"Add(0.5, stop=trade.first_price {towards} {step})"},
                {
                    "add": "Add(when=trade.profit > 0.004)",
                    "reduce": "Reduce(0.5, when=trade.bars > 8)",
                },
                {"reduce": f"Reduce(0.5, limit=trade.entry_price {towards} 1.5 * {step})"},
            ]
        )
    given = ", ".join(f"{name}={part}" for name, part in parts.items())
    return f"{'Long' if sign > 0 else 'Short'}(enter={turn} & allowed, {given})"
