from threading import Thread

import pytest

from ohlcv.support.notices import collecting, notify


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
