"""What Pine, TA-Lib, pandas, freqtrade and backtesting.py call things, and what to write here.

Each key lists names, whose case and underscores do not matter. `x` and `y` are series, `c` is a
condition and `n` a window. The tests evaluate every expression.
"""

from collections.abc import Mapping

from ohlcv.support.errors import by_each_name

SERIES = {
    "shift iloc prev previous lag ref delay": "x.ago(n)",
    "mean ma avg average moving_average rolling_mean": "x.sma(n)",
    "ewm ewma": "x.ema(n)",
    "smma wilder wilders wwma smoothed": "x.rma(n)",
    "lwma": "x.wma(n)",
    "hull hull_moving_average": "x.hma(n)",
    "vwma": "(x * bars.volume).sma(n) / bars.volume.sma(n)",
    "zlema zlma": "(2 * x - x.ago((n - 1) // 2)).ema(n)",
    "trima": "x.sma((n + 1) // 2).sma(n // 2 + 1)",
    "trix": "x.ema(n).ema(n).ema(n).roc(1)",
    "hhv rolling_max": "x.highest(n)",
    "llv rolling_min": "x.lowest(n)",
    "midpoint": "(x.highest(n) + x.lowest(n)) / 2",
    "stdev stddev sd rolling_std": "x.std(n)",
    "var variance": "x.std(n) ** 2",
    "diff change mom momentum": "x - x.ago(n)",
    "pct_change rocp returns": "x / x.ago(n) - 1",
    "rocr": "x / x.ago(n)",
    "rocr100": "100 * x / x.ago(n)",
    "log_returns": "log(x / x.ago(1))",
    "corr correl": "x.correlation(y, n)",
    "linearreg lsma linear_regression": "x.linreg(n)",
    "linearreg_slope": "x.slope(n)",
    "linearreg_intercept": "x.linreg(n, n - 1)",
    "tsf": "x.linreg(n, -1)",
    "apo": "x.ema(12) - x.ema(26)",
    "ppo": "100 * (x.ema(12) / x.ema(26) - 1)",
    "macdfix macdext macdsignal macdhist": "x.macd(12, 26, 9)",
    "bb bbands bollinger_bands boll": "x.bollinger(n, 2)",
    "percentb": "(x.zscore(n) + 2) / 4",
    "stochrsi srsi stochastic_rsi": "x.stoch_rsi(n)",
    "pivothigh": "x.pivot_high(5, 5)",
    "pivotlow": "x.pivot_low(5, 5)",
    "crossover crossed_above cross_up": "x.crosses_above(y)",
    "crossunder crossed_below cross_down": "x.crosses_below(y)",
    "cross crossed crosses": "x.crosses_above(y) | x.crosses_below(y)",
    "valuewhen": "x.value_when(c)",
    "barssince": "c.bars_since()",
    "nz": "x.fillna(0)",
    "ffill fixnan": "x.value_when(x == x)",
    "notna notnull": "x == x",
    "na isna isnull isnan": "~(where(x == x, 1, 0).fillna(0) > 0)",
    "where iff mask": "where(c, x, y)",
    "minimum": "minimum(x, y)",
    "maximum": "maximum(x, y)",
    "clip": "minimum(maximum(x, 0), 100)",
    "between": "(x >= 30) & (x <= 70)",
    "floor": "x // 1",
    "ceil": "-(-x // 1)",
    "sign": "where(x > 0, 1, where(x < 0, -1, 0))",
    "ln": "x.log()",
    "log10": "x.log() / log(10)",
    "pow power": "exp(y * log(x))",
    "tanh": "1 - 2 / (exp(2 * x) + 1)",
    "cum cumsum": "recursive(lambda total: total + x.fillna(0), start=0)",
    "cummax": "recursive(lambda top: maximum(top, x.fillna(top)), start=x)",
    "cummin": "recursive(lambda bottom: minimum(bottom, x.fillna(bottom)), start=x)",
    "medprice median_price": "bars.hl2",
    "typprice typical typical_price": "bars.hlc3",
    "avgprice": "bars.ohlc4",
    "wclprice weighted_close": "bars.hlcc4",
    "tr trange": "bars.true_range",
    "natr": "100 * bars.atr(n) / bars.close",
    "kc keltner_channel": "bars.keltner(n, 2)",
    "donchian_channel": "bars.donchian(n)",
    "stoch": "bars.stochastic(n)",
    "stochf": "bars.stochastic(n, 1)",
    "willr wpr williams": "bars.williams_r(n)",
    "dmi plus_di minus_di": "bars.adx(n)",
    "psar parabolic_sar": "bars.sar()",
    "ha heikinashi": "bars.heikin_ashi",
    "ao awesome_oscillator": "bars.hl2.sma(5) - bars.hl2.sma(34)",
    "bop": "(bars.close - bars.open) / (bars.high - bars.low)",
    "ibs": "(bars.close - bars.low) / (bars.high - bars.low)",
    "rolling_vwap": "bars.vwap(n)",
    "chaikin_money_flow": "bars.cmf(n)",
    "ichimoku_cloud tenkan kijun senkou": "bars.ichimoku()",
    "pivot_point_levels pivot_points": 'bars.resample("1d").pivot_levels()',
    "security resample_apply informative": 'bars.resample("4h")',
    "dayofweek": "bars.weekday()",
    "dayofmonth": "bars.day()",
}
_IN_WORDS = {
    "midprice": "For (high + low) / 2 use bars.hl2, and over n bars, bars.donchian(n).middle.",
    "max": "Use .highest(n), or maximum(a, b) for the higher of two series.",
    "min": "Use .lowest(n), or minimum(a, b) for the lower of two series.",
    "rolling": "Use .sma(n), .std(n), .highest(n) or .lowest(n).",
    "pivot pivots": (
        "For a swing use .pivot_high(left, right) or .pivot_low(left, right), and for the floor "
        'traders\' levels bars.resample("1d").pivot_levels().'
    ),
    "rank": "Among a portfolio's symbols, use .cross_rank(). Over time, write an @indicator.",
    "rising": "For a rise on each of n bars, use (x > x.ago(1)).count(n) == n.",
    "falling": "For a fall on each of n bars, use (x < x.ago(1)).count(n) == n.",
    "value values": "Use a parameter or a series as it is.",
    "bfill backfill interpolate": "It would read later bars, so evobt has none.",
}
_NOT_BUILT_IN = """
    ac accbands accdist acos ad adosc adr adxr alma aroon aroonosc asin atan avgdev bbw beta
    cg chop cksp cmo cog coppock cos cosh cov crsi cti cumprod cvi dev dpo dx efi emv eom er eri
    fisher fosc fractal frama highestbars ht_dcperiod ht_dcphase ht_phasor ht_sine ht_trendline
    ht_trendmode idxmax idxmin iii imi jma kama kdj kst kurt kurtosis kvo linearreg_angle lowestbars
    mad mama massi mavp maxindex mcgd median minindex minmax minus_dm mode nvi percentile
    percentile_linear_interpolation percentile_nearest_rank percentrank plus_dm pso pvi pvo pvt
    qqe qstick quantile rci rmi rsx rvi rvol sarext sem sin sinh skew smi stc swma t3 tan tsi ultosc
    uo vhf vidya vortex vwmacd wad wavetrend wvad zigzag
"""
NONE_BUILT_IN = "evobt has none built in. Compose it, or write it with recursive() or @indicator."

TRADE = {
    "open_rate open_price entry price avg_price position_avg_price": "trade.entry_price",
    "profit_ratio current_profit calc_profit_ratio": "trade.net_profit",
    "pl_pct pnl_pct": "trade.profit",
    "bars_held bars_since_entry duration trade_duration age": "trade.bars",
    "nr_of_successful_entries": "trade.adds + 1",
    "nr_of_successful_exits": "trade.reductions",
    "stoploss sl stop": "trade.stop_loss(0.02)",
    "takeprofit tp target": "trade.take_profit(0.04)",
    "trail trailing trailing_stop_positive set_trailing_sl": "trade.trailing_stop(0.02)",
}
_BEST = "trade.best is a long's highest price and a short's lowest. The worst is not kept."
_IN_MONEY = "No profit is given in money. trade.profit and trade.net_profit are fractions."


def _to_write(expressions: Mapping[str, str]) -> dict[str, str]:
    return by_each_name({names: f"Use {code}." for names, code in expressions.items()})


FOR_SERIES = (
    by_each_name({_NOT_BUILT_IN: NONE_BUILT_IN}) | _to_write(SERIES) | by_each_name(_IN_WORDS)
)
FOR_CONDITIONS = by_each_name(
    {
        "shift iloc prev previous": "For the condition n bars back, use .ago(n).",
        "sum rolling": "To count how often a condition held, use .count(n).",
        "any": "For whether it held on any of n bars, use .count(n) > 0.",
        "all": "For whether it held on all of n bars, use .count(n) == n.",
        "astype": "To make a number of a condition, use where(condition, 1, 0).",
        "value_when": "Call it on the series: x.value_when(condition).",
        "value values": "Use a parameter or a condition as it is.",
    }
)
FOR_TRADE = _to_write(TRADE) | by_each_name(
    {
        "max_rate min_rate highest lowest high low worst mae mfe": _BEST,
        "pl pnl openprofit profit_abs calc_profit": _IN_MONEY,
        "entry_bar entry_time open_date open_date_utc": "For its age in bars, use trade.bars.",
        "is_long is_short": "Give the Long and the Short each their own rule.",
    }
)
FOR_ACCOUNT = by_each_name(
    {
        "balance cash initial_capital": "There is only account.equity, open profits included.",
        "opentrades open_trades": "Use account.positions.",
        "max_drawdown": "There is only the present one, account.drawdown.",
        "position position_size": "No size can be read. account.positions counts the open trades.",
    }
)

FOR_SIDES = by_each_name(
    {
        "entry entries buy enter_long enter_short when signal": "Did you mean 'enter'?",
        "exits sell exit_long exit_short custom_exit": "Did you mean 'exit'?",
        "stop_loss sl sl_stop": (
            "For 2%, write moving_stop=trade.stop_loss(0.02). stop takes a price."
        ),
        "take_profit tp tp_stop": (
            "For 4%, write moving_target=trade.take_profit(0.04). target takes a price."
        ),
        "trailing_stop trailing trail_offset trail_points trailing_stop_positive": (
            "For 2%, write moving_stop=trade.trailing_stop(0.02). trail is in price."
        ),
        "custom_stoploss": "Give moving_stop a price.",
        "roi minimal_roi": "For freqtrade's table, write moving_target=trade.minimal_roi({...}).",
        "limit": "An entry's limit price is enter_limit, and an exit's is target.",
        "qty quantity amount contracts shares lots": "For a number of units, use units.",
        "stake stake_amount qty_percent": "Use size, a fraction of the equity.",
        "leverage": "Give a size above 1, and a max_leverage that allows it.",
        "pyramiding": "Give each further entry as add=Add(...).",
        "process_orders_on_close trade_on_close": 'Write fill="close".',
        "commission fee fees slippage spread": "Costs are options of the run, such as fee_bp.",
        "max_open_trades max_positions": "Write Portfolio(Long(...), max_positions=3).",
    }
)

_GENE = "Declare a parameter in the class body: {}."
FOR_IMPORTS = by_each_name(
    {
        "IntParameter Integer": _GENE.format("Int(5, 50, default=20)"),
        "DecimalParameter RealParameter Real": _GENE.format("Float(1, 3, step=0.1)"),
        "BooleanParameter Boolean": _GENE.format("Bool()"),
        "CategoricalParameter Categorical": _GENE.format('Choice(["sma", "ema"])'),
        "IStrategy": "Subclass Strategy.",
        "ta talib qtpylib indicators": "Indicators are methods, as in bars.close.ema(20).",
        "hyperopt": "Use optimize.",
        "Buy Sell Order Position": "Return a Long or a Short from the rules.",
        "max": "Use maximum(a, b), or x.highest(n).",
        "min": "Use minimum(a, b), or x.lowest(n).",
        "abs round": "Python's own works on a series.",
    }
)
