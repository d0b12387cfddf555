"""The tables with a row for each symbol."""

from backtest.tables import contribution_table, describe_account, symbol_table

KEYS = ("trades", "contribution", "win_rate", "no_slot", "no_money")
ROWS = {
    "A": (4, -0.10, 0.25, 1, 0),
    "B": (1, 0.02, 1.0, 1200, 0),
    "C": (0, 0.0, None, 0, 2),
    "D": (2, 0.30, 0.5, 0, 0),
    "E": (3, 0.01, 0.0, 4, 1),
}


def account(rows=ROWS, **totals):
    symbols = {name: dict(zip(KEYS, row, strict=True)) for name, row in rows.items()}
    return {"portfolio": {"symbols": symbols, **totals}}


def test_contributions_go_from_the_largest_down_and_are_added_up():
    assert contribution_table({"Result": account()}) == [
        ["Symbol", "Trades", "Contribution", "Win rate", "No slot", "No money"],
        ["D", "2", "30.00%", "50.00%", "0", "0"],
        ["B", "1", "2.00%", "100.00%", "1,200", "0"],
        ["E", "3", "1.00%", "0.00%", "4", "1"],
        ["C", "0", "0.00%", "n/a", "0", "2"],
        ["A", "4", "-10.00%", "25.00%", "1", "0"],
        ["All", "10", "23.00%", "30.00%", "1,205", "3"],
    ]


def test_a_shortened_table_keeps_the_best_the_worst_and_the_sum():
    whole, short = (contribution_table({"Result": account()}, most) for most in (None, 2))
    others = ["3 others", "4", "3.00%", "25.00%", "1,204", "3"]
    assert short == [*whole[:2], others, *whole[-2:]]
    assert contribution_table({"Result": account()}, 4) == whole


def test_the_last_window_orders_the_rows():
    later = account(ROWS | {"A": (1, 0.5, 1.0, 0, 0)})
    headings, first, *_ = contribution_table({"In-sample": account(), "Out-of-sample": later})
    shown = dict(zip(headings, first, strict=True))
    assert shown["Symbol"] == "A"
    assert (shown["In-sample contribution"], shown["Out-of-sample contribution"]) == (
        "-10.00%",
        "50.00%",
    )


def test_symbols_that_were_traded_apart_are_never_added_up():
    rest = {"trades": 2, "max_drawdown": 0.1, "sharpe": None, "buy_and_hold": 0.05}
    own = {name: {"metrics": {"total_return": row[1], **rest}} for name, row in ROWS.items()}
    assert symbol_table({"Result": own}, 2)[1:] == [
        ["D", "2", "30.00%", "10.00%", "n/a", "5.00%"],
        ["3 others", *["..."] * 5],
        ["A", "2", "-10.00%", "10.00%", "n/a", "5.00%"],
    ]


def test_the_account_in_words():
    full = account(max_positions=3, mean_positions=2.456, no_slot=1205, no_money=3)
    assert describe_account(full) == (
        "3 slots, with 2.46 positions held on average. 1,205 signals found no slot, and 3 no money."
    )
    idle = account(max_positions=1, mean_positions=0.0, no_slot=0, no_money=0)
    assert describe_account(idle) == (
        "1 slot, with 0.00 positions held on average. No signal lacked a slot or money."
    )
