"""The library's messages in the page's words."""

from pathlib import Path

import pytest

import evobt.web
from evobt.web.wording import LABELS, in_page_words


def test_the_page_has_a_field_for_each_label():
    scripts = Path(evobt.web.__file__).with_name("static").rglob("*.js")
    code = "".join(each.read_text("utf-8") for each in scripts)
    assert [label for label in LABELS.values() if f'"{label}"' not in code] == []


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("If they are opens, add --stamps open.", "If they are opens, set “Timestamps” to open."),
        ("as in --tz Europe/Athens.", "as in “Time zone” set to Europe/Athens."),
        ("--tz names another.", "“Time zone” names another."),
        ("--from is after --to.", "“From (UTC)” is after “To (UTC)”."),
        ("or raise min_trades (--min-trades).", "or raise “Fewest trades”."),
        ("GA_HOLDOUT: holdout must be below 1.", "“Hold-out” must be below 1."),
        ("Put POLYGON_API_KEY=... in .env, or", "Enter the “Polygon key” in Settings, or"),
        ("--symbol A, or in Python load(symbol=).", "“Ticker in the table” A."),
        ("a bar's open or its end (--stamps).", "a bar's open or its end (“Timestamps”)."),
        ("Validate it first: evobt validate runs/a", "Validate it first."),
        ("Leave out --cluster.", "Leave out --cluster (in a terminal)."),
        *(
            (same, same)
            for same in (
                "To download them, run:\n  evobt fetch --ticker A --from 2024-01-01",
                "Cannot read a--tz.csv.",
                "Then run: pip install --upgrade torch",
                "GA_SEED in the environment outranks it.",
                "DATA_DIR (line 2 of .env) is no folder.",
            )
        ),
        (
            "The run in a names it. Use --objective.",
            "The run in a names it. Use --objective. Those flags are for evobt's commands, in a "
            "terminal.",
        ),
    ],
)
def test_flags_and_keys_become_labels(text, wanted):
    assert in_page_words(text) == wanted
