"""A signal as a notebook shows it."""

import html

import pytest

import evobt
from evobt.views.signal import NO_ORDERS, signal_blocks


@pytest.mark.parametrize(
    ("names", "slots"), [(["<b>"], None), (["<b>", "C"], None), (["<b>", "C"], 2)]
)
def test_a_notebook_shows_what_the_command_prints(names, slots):
    bars = evobt.load("demo:sp500").iloc[:400]
    data = {name: bars * (1 + number) for number, name in enumerate(names)}
    found = evobt.signal(strategy="ema_cross", data=data, max_positions=slots)
    page = found._repr_html_()
    lines = [text for block in signal_blocks(found) for line in block.items() for text in line]
    assert all(text in html.unescape(page) for text in [*lines, *found.notices, NO_ORDERS])
    assert "<b>" not in page
