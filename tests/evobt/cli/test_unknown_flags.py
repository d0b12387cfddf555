"""A flag that does not exist gets a true suggestion, or none."""

import pytest

from evobt.cli import main


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (
            "backtest --commission",
            "Use --fee-bp (in basis points: 10 is 0.1%) or --fee-per-unit (in money).",
        ),
        ("backtest --cash", "Use --capital."),
        ("optimize --timerange", "Use --from or --to."),
        ("optimize --max_positions", "Did you mean --max-positions?"),
        ("optimize --pop", "Did you mean --population?"),
        ("optimize --stratgy", "Did you mean --strategy?"),
        ("backtest --form", "Did you mean --from?"),
        ("validate --tick", "It is a flag of optimize, discover, backtest, signal, export, check."),
        ("validate --commission", ""),
        ("backtest --stop", ""),
        ("backtest --size", ""),
        ("backtest --plot", ""),
    ],
)
def test_the_advice(capsys, line, advice):
    assert main(line.split()) == 2
    said = " ".join(capsys.readouterr().err.partition("See ")[0].split())
    assert said == f"Error: No such option: {line.split()[1]}. {advice}".strip()
