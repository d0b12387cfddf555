"""Instruments as users write them, well and badly."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from ohlcv.instrument_tables import describe_tables, read_instruments, to_toml
from ohlcv.instruments import Instrument
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting

BROKER = '["*"]\nlot = 1 # shares\n\n[ES]\nmultiplier = 50\n\n["BRK.B"]\nmin_fee = 1\n'


def written(text, encoding="utf-8"):
    Path("broker.toml").write_bytes(text.encode(encoding))
    return "broker.toml"


def test_a_table_lies_over_the_star_and_flags_over_both():
    tables = {"*": {"lot": 1, "tick": 0.01}, "ES": {"tick": np.float32(0.25), "min_fee": 2}}
    assert read_instruments(tables, {"min_fee": 3}).of(["ES", "A"]) == {
        "ES": Instrument(lot=1, tick=0.25, min_fee=3),
        "A": Instrument(lot=1, tick=0.01, min_fee=3),
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_alike(encoding):
    found = read_instruments(written(BROKER.replace("\n", "\r\n"), encoding)).tables
    assert found == {"*": {"lot": 1}, "ES": {"multiplier": 50}, "BRK.B": {"min_fee": 1}}


def test_a_file_may_hold_further_symbols_but_a_misspelling_is_refused():
    file, es = written(BROKER), Instrument(lot=1, multiplier=50)
    assert read_instruments(file).of(["ES"]) == {"ES": es}
    assert read_instruments(f"{file}:ES").of(["es-1d"]) == {"es-1d": es}
    with pytest.raises(InputError, match=r"no instrument for 'BRK-B'.*Did you mean 'BRK\.B'"):
        read_instruments(file).of(["ES", "BRK-B"])
    with pytest.raises(InputError, match=r"no table 'EZ'"):
        read_instruments(f"{file}:EZ")
    with pytest.raises(InputError, match=r"names 'EURSUD'.*Did you mean 'EURUSD'"):
        read_instruments({"EURSUD": {"lot": 1}}).of(["EURUSD", "XAUUSD"])


def test_a_symbol_that_is_left_out_gets_a_notice():
    with collecting() as notices:
        assert read_instruments({"A": {"lot": 1}, "B": {}}).of(["A", "B", "C"])["C"] is None
    assert [text.split(",")[0] for text in notices] == ["There is no instrument for C"]


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"multipler": 5}, "unknown key 'multipler'. Did you mean 'multiplier'?"),
        ({"commission": 5}, "Did you mean 'fee_per_unit'?"),
        ({"leverage": 30}, "Did you mean 'margin'? It is a share"),
        ({"multiplier": 0}, "above 0, but it is 0"),
        ({"multiplier": "50"}, "but it is '50'"),
        ({"multiplier": 10**400}, "must be a number below"),
        ({"lot": True}, "but it is True"),
        ({"lot": math.nan}, "but it is nan"),
        ({"tick": math.inf}, "but it is inf"),
        ({"min_fee": -1}, "0 or more"),
        ({"margin": 5}, "0.05 is 5%"),
        ({"margin": "5%"}, "0.05 is 5%"),
        ({"margin": 12_000}, "Divide an amount of money"),
        ({"margin": 0.05, "maintenance_margin": 0.1}, "above its margin"),
        ({"slippage_ticks": 1}, "but no tick"),
        ({"spread": "0.0001"}, "with no quotes"),
        ({"spread": "Close"}, "cannot be the column"),
        ({"funding": 0.0001}, "must be a column's name"),
    ],
)
def test_bad_terms_are_refused(terms, said):
    with pytest.raises(InputError, match=re.escape(said)):
        read_instruments({"*": terms}).of(["A"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[BRK.B]\nlot = 1", 'in quotes: ["BRK.B"]'),
        ("[BTC/USDT]\nlot = 1", 'in quotes: ["BTC/USDT"]'),
        ("[*]\nlot = 1", 'in quotes: ["*"]'),
        ("lot = 1", '["*"] on a line above'),
        ("[A]\nmargin = 5%", "with no % or comma"),
        ("[A]\n[A]", "one table"),
        ("# nothing", "has no instruments"),
    ],
)
def test_a_bad_file_is_refused(text, said):
    with pytest.raises(InputError, match=re.escape(said)):
        read_instruments(written(text))


def test_tables_survive_being_written_and_are_described_in_groups():
    terms = {"tick": 1e-05, "spread": 'a "b"'}
    tables = {"A/é.\\": terms, "B": {}, "C": terms}
    assert read_instruments(written(to_toml(tables))).tables == tables
    assert describe_tables(tables) == "A/é.\\, C: spread from 'a \"b\"', tick 0.00001; B: none"


def test_a_file_for_other_symbols_lists_them_once(tmp_path):
    (path := tmp_path / "broker.toml").write_text("[AAPL]\nlot = 1\n[EURUSD]\nlot = 0.01\n")
    with pytest.raises(InputError, match=r"which this does not trade\. The names must be"):
        read_instruments(path).of(["GOLD"])
