"""Holds an account's result to the reference's three runs: the plain one, and two nudged."""

import pandas as pd

from tests.backtest.support import assert_close
from tests.reference.metrics import measure_portfolio


def assert_agrees(result, accounts, where=""):
    plain = accounts[0]
    money = 1e-11 * max(plain.capital, *map(abs, plain.equity))
    assert _instants(result.equity.index) == plain.times, where
    alone = {} if result.max_positions else {"symbol": plain.symbols[0].name}
    _assert_same_fills(result.fills.assign(**alone), accounts, where)
    _assert_same_trades(result.trades.assign(**alone), accounts, money, where)
    assert_close(result.equity, [a.equity for a in accounts], f"equity; {where}", floor=money)
    _assert_same_metrics(result.metrics, accounts, where)
    if alone:
        return
    assert result.positions.tolist() == [len(held) for held in plain.positions], where
    for outcome in ("no_slot", "no_money"):
        counts = {symbol.name: symbol.count(outcome) for symbol in plain.symbols}
        assert result.contributions[outcome].to_dict() == counts, f"{outcome}; {where}"


def _assert_same_metrics(metrics, accounts, where):
    expected = [measure_portfolio(account) for account in accounts]
    assert list(metrics) == list(expected[0])
    for name, value in metrics.items():
        assert_close([value], [[run[name]] for run in expected], f"{name}; {where}", floor=1e-10)


def _assert_same_trades(trades, accounts, money, where):
    moments = (_instants(trades[f"{name}_time"]) for name in ("signal", "entry", "exit"))
    assert list(zip(trades["symbol"], trades["side"], *moments, trades["reason"], strict=True)) == [
        (
            symbol.name,
            "long" if t.direction > 0 else "short",
            *(symbol.bars["time"][bar] for bar in (t.order.signal_bar, t.entry_bar, t.exit_bar)),
            t.reason,
        )
        for symbol, t in accounts[0].listed_trades()
    ], where
    records = [[trade.record() for _, trade in account.listed_trades()] for account in accounts]
    floors = dict.fromkeys(("profit", "holding_cost"), money)
    floors |= dict.fromkeys(("return", "best", "worst"), 1e-11)
    # No rule says what a trade has seen under the stress, whose trades nobody is shown.
    undefined = ("best",) if accounts[0].close_fills else ()
    for name in records[0][0] if records[0] else ():
        if name in undefined:
            continue
        wanted = [[record[name] for record in run] for run in records]
        assert_close(trades[name], wanted, f"{name}; {where}", floor=floors.get(name, 0.0))


def _assert_same_fills(fills, accounts, where):
    deals = [account.listed_deals() for account in accounts]
    rows = zip(fills["symbol"], _instants(fills["time"]), fills["side"], fills["kind"], strict=True)
    assert list(rows) == [deal[:4] for deal in deals[0]], where
    for name in ("units", "price", "fee"):
        wanted = [[getattr(deal, name) for deal in run] for run in deals]
        assert_close(fills[name], wanted, f"the fills' {name}; {where}")


def _instants(times):
    return pd.DatetimeIndex(times).as_unit("ns").asi8.tolist()
