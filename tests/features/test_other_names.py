"""Names from other tools lead to what does the same here, or to no guess at all."""

import re
import traceback

import numpy as np
import pandas as pd
import pytest
import talib

import evobt
from backtest.metrics import METRICS
from features.errors import StrategyError
from features.other_names import NONE_BUILT_IN, SERIES, TRADE
from ohlcv.support.spelling import squashed
from optimizer.objectives.other_names import suggest_metric
from tests.features.test_vocabulary import BARS, WALK, values

PINE = """
    accdist alma atr barssince bb bbw cci change cmo cog correlation cross crossover crossunder cum
    dev dmi ema falling highest highestbars hma iii kc kcw linreg lowest lowestbars macd max median
    mfi min mode mom nvi obv percentile_nearest_rank percentrank pivot_point_levels pivothigh
    pivotlow pvi pvt range rci rising rma roc rsi sar sma stdev stoch supertrend swma tr tsi
    valuewhen variance vwap vwma wad wma wpr wvad nz na fixnan avg ceil exp floor log10 pow sign
"""
OTHERS = """
    smma jma kama zlma fwma pwma sinwma hwma ssma mma lsma evwma vwmacd rsx rmi mama cfo cvd kvo
    stc dm ohlc hl3 hl4 hlc4 oc2 vwap_bands session_high crossed_above crossed_below typical_price
    weighted_bollinger_bands rolling_weighted_mean implied_volatility zscores resample_apply
"""
FOREIGN = {*PINE.split(), *OTHERS.split(), *talib.get_functions()}
FOREIGN |= {name.lower() for name in FOREIGN} | {n for n in dir(pd.Series) if n[0] != "_"}
NAMES = {name: getattr(evobt, name) for name in evobt.__all__}
NAMES |= {"bars": BARS, "x": BARS.close, "y": BARS.open, "c": BARS.close > BARS.open, "n": 9}


def said(owner, name):
    try:
        getattr(owner, name)
    except StrategyError as error:
        return str(error).splitlines()[0]
    return ""


@pytest.mark.parametrize("owner", [BARS, BARS.close, BARS.close > 1, evobt.trade])
def test_no_real_name_is_taken_for_a_slip(owner):
    guesses = {
        name: guess[1]
        for name in FOREIGN
        if (guess := re.search(r"Did you mean '(\w+)'", said(owner, name)))
    }
    wrong = {name: guess for name, guess in guesses.items() if squashed(name) != squashed(guess)}
    # Near enough: pandas' add is no part of a trade, and the other two are the same indicator.
    assert set(wrong.values()) <= {"adds", "zscore", "hlcc4"}, wrong


def test_talibs_averages_and_statistics_get_an_answer():
    groups = talib.get_function_groups()
    old = "ADXR AROON CMO KAMA MAMA T3 ULTOSC AD ADOSC BETA DX HT_SINE"
    assert all(NONE_BUILT_IN in said(BARS.close, name) for name in old.split())
    for name in [
        *groups["Price Transform"],
        *groups["Statistic Functions"],
        *groups["Overlap Studies"],
    ]:
        assert "Choose from" not in said(BARS.close, name) or name.startswith("SWAK"), name


def test_every_expression_that_is_offered_can_be_built():
    for code in [*SERIES.values(), *TRADE.values()]:
        assert not callable(built := eval(code, NAMES)) or isinstance(
            built, evobt.Series | evobt.Condition
        ), code


@pytest.mark.parametrize(
    ("name", "columns", "arguments"),
    [
        *((name, "c", [9]) for name in ("MA", "TRIMA", "TRIX", "MIDPOINT", "STDDEV", "VAR", "MOM")),
        *((name, "c", [9]) for name in ("ROCP", "ROCR", "ROCR100", "TSF", "ZLEMA", "PERCENTB")),
        *((name, "c", []) for name in ("FLOOR", "CEIL", "LN", "LOG10", "TANH", "CUMSUM")),
        *((name, "c", [12, 26, 1]) for name in ("APO", "PPO")),
        *(("VWMA", "cv", [9]), ("NATR", "hlc", [9]), ("BOP", "ohlc", []), ("AO", "hl", [])),
    ],
)
def test_what_is_offered_equals_talib(name, columns, arguments):
    code = re.search(r"Use (.*)\.$", said(BARS.close, name))[1]
    given = {column[0]: np.array(series) for column, series in WALK.columns.items()}
    theirs = getattr(talib, name)(*(given[column] for column in columns), *arguments)
    np.testing.assert_allclose(values(eval(code, NAMES), WALK)[900:], theirs[900:], 1e-7, 1e-8)


def test_python_adds_no_guess_of_its_own():
    with pytest.raises(AttributeError) as error:
        _ = BARS.close.smma
    assert error.value.name is None  # from which a traceback would make one
    assert "Did you mean" not in "".join(traceback.format_exception_only(error.value))


def test_a_metric_is_known_by_its_other_names():
    for name, ours in [
        ("Sharpe Ratio", "sharpe"),
        ("drawdown", "max_drawdown"),
        ("# Trades", "trades"),
    ]:
        assert suggest_metric(name, METRICS) == f"Did you mean {ours!r}?"
    for name in ("avg_drawdown", "max_drawdown_duration", "sqn", "best_trade", "loss_rate"):
        assert suggest_metric(name, METRICS).startswith("Choose from")
