from threading import Thread

import pytest

from ohlcv.support.notices import collecting, notify, notify_grouped


def test_a_collection_gives_the_same_words_once(caplog):
    with collecting() as notices:
        for text in ("one", "100%s", "one"):
            notify(text)
    assert notices == caplog.messages == ["one", "100%s"]


def test_an_inner_collection_shares_its_notices_with_the_outer(caplog):
    with collecting() as outer:
        notify("both")
        notify("outer")
        with collecting() as inner:
            notify("both")
            notify("inner")
    assert inner == ["both", "inner"]
    assert outer == caplog.messages == ["both", "outer", "inner"]


def test_a_collection_ends_with_its_block_even_after_an_error():
    with pytest.raises(KeyError), collecting() as notices:
        raise KeyError
    notify("later")
    assert notices == []


def test_another_threads_notices_are_not_collected(caplog):
    with collecting() as notices:
        thread = Thread(target=notify, args=["elsewhere"])
        thread.start()
        thread.join()
    assert (notices, caplog.messages) == ([], ["elsewhere"])


def grouped(said, sources=None):
    with collecting() as notices:
        notify_grouped(said, sources)
    return notices


def test_three_symbols_keep_their_notices():
    said = {name: [f"{name} is late.", f"{name} is short."] for name in "XYZ"}
    assert grouped(said) == [text for texts in said.values() for text in texts]


def test_notices_that_differ_in_name_source_numbers_and_dates_are_one():
    said = {
        "W": ["w/1.csv: W lacks 1 bar from 2024-01-02.", "W is short."],
        "X": ["x/a.csv: X lacks 1,200 bars from 2023-11-30 09:30. Others like it: 4."],
        "Y": [],
        "Z": ["z.csv: Z lacks 3 bars from 2020-05-06."],
    }
    assert grouped(said, {"W": "w/1.csv", "X": "x/a.csv", "Z": "z.csv"}) == [
        f"3 of 4 symbols (W, X, Z) have a notice like W's: {said['W'][0]}",
        "W is short.",
    ]


def test_what_is_said_of_all_symbols_in_the_same_words_is_said_plainly():
    assert grouped({name: ["Costs are zero."] for name in "VWXYZ"}) == ["Costs are zero."]
