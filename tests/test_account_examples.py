"""The examples that scale a position or share an account, by the commands in their docstrings."""

import json
from pathlib import Path

import pandas as pd
import pytest

from evobt.cli import main
from tests.test_examples import COSTS, ROOT, SMALL, flags, page

EXAMPLES = {path.stem: path for path in sorted(ROOT.glob("examples/*/*.py"))}


@pytest.fixture
def cli(capsys):
    def run(command, name, *more, without=()):
        given = flags(EXAMPLES[name], None)
        pairs = (
            pair for pair in zip(given[::2], given[1::2], strict=True) if pair[0] not in without
        )
        status = main([command, *(word for pair in pairs for word in pair), *more, "--json"])
        out, err = capsys.readouterr()
        assert status == 0, out + err
        return json.loads(out)

    return run


@pytest.fixture
def tables(cli):
    def backtest(name):
        shown = cli("backtest", name)
        assert len(shown["trades"]) >= 30
        return pd.DataFrame(shown["trades"]), pd.DataFrame(shown["fills"])

    return backtest


def each_trade(fills):
    return [rows for _, rows in fills.groupby((fills["kind"] == "entry").cumsum())]


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_has_no_fault_finds_a_winner_and_gives_its_orders(name, cli, capsys):
    assert cli("check", name, without=(*COSTS, "--capital"))["faults"] == []
    run = cli("optimize", name, *SMALL, "--seed", "7")["run"]
    assert main(["signal", run, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["account"]["equity"] > 0
    assert f"| [{Path(EXAMPLES[name]).name}]" in page("recipes.md")


def test_the_turtle_holds_up_to_four_units_each_further_on(tables):
    trades, fills = tables("turtle")
    bought = [rows[rows["kind"] != "exit"] for rows in each_trade(fills)]
    assert {len(rows) for rows in bought} == {1, 2, 3, 4}
    for rows, side in zip(bought, trades["side"], strict=True):
        assert rows["price"].is_monotonic_increasing == (side == "long") or len(rows) == 1


def test_the_scale_out_sells_thirds(tables):
    _, fills = tables("scale_out")
    whole = [rows for rows in each_trade(fills) if len(rows) == 4]
    assert len(whole) > 10
    for rows in whole:
        assert (rows["units"] / rows["units"].iloc[0]).tolist() == pytest.approx([1, *[1 / 3] * 3])


def test_safety_orders_double_and_keep_their_profit_after_fees(tables):
    trades, fills = tables("safety_orders")
    full = next(rows for rows in each_trade(fills) if len(rows) == 5)
    assert (full["units"] / full["units"].iloc[0]).tolist() == pytest.approx([1, 1, 2, 4, 8])
    won = trades[trades["reason"] == "target"]
    assert (won["return"] / won["size"]).median() == pytest.approx(0.015)


def test_rsi2_enters_on_its_signals_bar(tables):
    trades, _ = tables("rsi2_close")
    assert trades["entry_time"].equals(trades["signal_time"])


def test_the_future_trades_whole_contracts_at_fifty_a_point(tables):
    trades, fills = tables("index_future")
    assert set(fills["units"]) == {1, 2}
    points = trades["exit_price"] - trades["entry_price"]
    assert trades["profit"].tolist() == pytest.approx(
        (trades["units"] * (50 * points - 4.5)).tolist()
    )


def test_the_basket_has_more_signals_than_slots(cli):
    account = cli("backtest", "ranked_basket")["portfolio"]
    assert account["no_slot"] > 100


def test_the_rotation_trades_only_at_the_start_of_a_month(tables):
    trades, _ = tables("rotation")
    assert pd.to_datetime(trades["signal_time"]).dt.day.max() <= 4


def test_the_pair_always_has_both_legs(tables):
    trades, _ = tables("pair")
    legs = trades.groupby(["entry_time", "exit_time"])["side"].agg(set)
    assert all(sides == {"long", "short"} for sides in legs)
