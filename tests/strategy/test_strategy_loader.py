"""How a strategy is found by its name, its file or its class."""

import sys
from pathlib import Path

import pandas as pd
import pytest

import evobt
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from ohlcv.timeframes import HOUR
from strategy.base import trace
from strategy.builtin import BUILT_IN
from strategy.loader import load_strategy
from tests.strategy.dip import Dip

DIP = Path(__file__).with_name("dip.py").read_text(encoding="utf-8")
TWO = DIP + "\n\nclass Deep(Dip):\n    depth = 4.0\n"


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(name, text):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_strategy_is_the_same_by_name_and_by_class(name):
    assert load_strategy(name) == load_strategy(BUILT_IN[name])
    assert load_strategy(name).spec == name


def test_a_class_or_a_plain_instance_is_taken_as_it_is():
    assert load_strategy(Dip) == load_strategy(Dip())
    assert (load_strategy(Dip).strategy, load_strategy(Dip).spec) == (Dip, None)


def test_values_set_on_an_instance_are_refused_and_not_dropped():
    dip = Dip()
    dip.window = 20
    with pytest.raises(InputError, match=r"\(window\) would be ignored.*params"):
        load_strategy(dip)


@pytest.mark.parametrize("name", ["dip.py", "strategy.py", "evobt.py", "my idées/a-b.v2.py"])
def test_a_file_loads_whatever_it_is_called_and_again_from_elsewhere(name, monkeypatch, tmp_path):
    loaded = load_strategy(write(name, DIP))
    monkeypatch.chdir(tmp_path)
    for found in (loaded, load_strategy(loaded.spec)):
        assert found.name == "Dip"
        assert trace(found.strategy, HOUR).digest == trace(Dip, HOUR).digest
    assert Path(sys.modules["strategy"].__file__).name == "__init__.py"


def test_a_class_is_named_after_a_colon():
    write("two.py", TWO)
    assert load_strategy("two.py:Deep").strategy.depth == 4.0


def test_imported_strategies_aliases_and_bases_without_rules_are_not_rivals():
    extras = "from strategy.builtin import Breakout\nclass Base(Strategy): pass\nAlias = Dip\n"
    assert load_strategy(write("one.py", DIP + extras)).name == "Dip"


def test_an_edited_file_is_read_afresh():
    before = load_strategy(write("dip.py", DIP)).strategy
    after = load_strategy(write("dip.py", DIP.replace("=50", "=60"))).strategy
    assert (before.window.default, after.window.default) == (50, 60)


def test_a_file_imports_its_neighbours_and_its_main_block_does_not_run():
    write("ideas/dip_neighbour.py", "LONGEST = 77\n")
    text = "from dip_neighbour import LONGEST\n" + DIP.replace("200", "LONGEST")
    path = write("ideas/dip.py", text + "if __name__ == '__main__':\n    1 / 0\n")
    assert load_strategy(path).strategy.window.high == 77


def test_a_byte_order_mark_and_windows_line_ends_are_read():
    Path("dip.py").write_bytes(DIP.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_strategy("dip.py").name == "Dip"


@pytest.mark.parametrize(
    ("content", "spec", "words"),
    [
        (None, "ema_cros", "Did you mean 'ema_cross'"),
        (None, "dip", "give FILE.py or FILE.py:Class"),
        (None, "mine.py", "Cannot read the strategy file mine.py"),
        (None, 7, "7 is not a strategy"),
        (None, pd.DataFrame({"close": [1]}), "Give the strategy first"),
        (None, dict, "is not a strategy"),
        ("", "mine.py", "mine.py defines no strategy"),
        (TWO, "mine.py", "several strategies: Dip, Deep. Name one, as in mine.py:Dip"),
        (TWO, "mine.py:deep", "no strategy 'deep'. Did you mean 'Deep'"),
        ("x = 1\ndef f(:\n", "mine.py", "mine.py, line 2: SyntaxError"),
        ("if True:\nx = 1\n", "mine.py", "mine.py, line 2: IndentationError"),
        ("x\0", "mine.py", "mine.py, line 1: .*null bytes"),
        ("\nimport not_installed\n", "mine.py", "mine.py, line 2: ModuleNotFoundError"),
        ("import json\njson.loads('')\n", "mine.py", "mine.py, line 2: JSONDecodeError"),
        ("import sys\nsys.exit(0)\n", "mine.py", "mine.py, line 2: .*__main__"),
        ("class A(Strategy): pass\n", "mine.py", "mine.py, line 1: .*Import it from evobt"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_cannot_be_loaded_is_explained(content, spec, words):
    if content is not None:
        write("mine.py", content)
    with pytest.raises(InputError, match=words):
        load_strategy(spec)


LINE = DIP.count("\n") + 2  # of the first statement after DIP and an import


@pytest.mark.parametrize(
    "call", ["optimize(Dip, 'absent.csv')", "backtest(__file__)", "evaluate(Dip, None, None)"]
)
def test_loading_stops_where_a_file_starts_its_own_work(call):
    write("mine.py", f"{DIP}import evobt\nrun = evobt.{call}\nopen('reached', 'w')\n")
    with collecting() as notices:
        assert load_strategy("mine.py").name == "Dip"
    (notice,) = notices
    assert notice.startswith(f"mine.py, line {LINE}: ")
    assert f"call of {call.partition('(')[0]}" in notice
    assert not Path("reached").exists()


@pytest.mark.parametrize("caught", ["Exception", "BaseException"])
def test_a_file_that_catches_everything_still_starts_no_search(caught):
    script = f"import evobt\ntry: run = evobt.optimize(Dip)\nexcept {caught}: pass\nrun.params\n"
    with collecting() as notices:
        assert load_strategy(write("mine.py", DIP + script)).name == "Dip"
    assert [f"line {LINE}: Loading stopped" in notice for notice in notices] == [True]


@pytest.mark.parametrize(
    ("content", "spec", "words"),
    [
        ("import evobt\nevobt.optimize()\n" + DIP, "mine.py", "mine.py, line 2: .*not defined"),
        (DIP + "import evobt\nevobt.optimize()\n" + TWO, "mine.py:Deep", "Deep is not defined"),
        ("import dip_script\n", "mine.py", "dip_script.py, line 2: Loading mine.py stops"),
        (DIP + "import evobt\nevobt.load('x.csv')\n", "mine.py", f"line {LINE}: .*no file x.csv"),
    ],
    ids=["before any", "before the named one", "in a neighbour", "its own data"],
)
def test_a_script_that_keeps_a_strategy_from_loading_is_named(content, spec, words):
    write("dip_script.py", "import evobt\nevobt.optimize()\n")
    write("mine.py", content)
    with pytest.raises(InputError, match=f"{words}.*__main__"):
        load_strategy(spec)
    with pytest.raises(InputError, match="no file"):  # outside a load, calls run again
        evobt.backtest(Dip, "absent.csv")
