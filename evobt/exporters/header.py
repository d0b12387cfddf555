"""The comment that opens an exported file, and the differences that both targets have."""

from collections.abc import Iterable, Iterator

from evobt.exporters.code import comment
from evobt.exporters.legs import Legs

MARK = "Exported by evobt."  # by which an earlier export is known

_STILL = {"williams_r", "stoch", "cci", "mfi"}


def header(legs: Legs, mark: str, usage: str, differences: Iterable[str]) -> str:
    subject = legs.subject
    facts = dict(subject.origin)
    if legs.settled:
        values = ", ".join(f"{name} = {value}" for name, value in legs.settled.items())
        facts["Settled"] = f"{values}. The rules that these turn off are left out."
    summary = (vars(subject.strategy.strategy).get("__doc__") or "").strip().split("\n\n")[0]
    blocks = [
        # Python takes "coding: x" in its first two lines for the encoding, so none is the user's.
        comment(MARK, mark),
        comment(f"{subject.rules.name}: {summary}".rstrip(": "), mark),
        [line for name, text in facts.items() for line in comment(text, mark, f"{name:<10}")],
        comment(usage, mark),
        comment("Where it differs from evobt's backtest:", mark)
        + [line for text in differences for line in comment(text, mark, "- ")],
    ]
    return f"\n{mark}\n".join("\n".join(block) for block in blocks if block)


def shared_differences(legs: Legs, tool: str, warmup: int) -> Iterator[str]:
    costs, operations = legs.subject.costs, legs.operations
    if costs.maker_fee != legs.subject.cost:
        yield (
            f"Costs: every fill pays {legs.subject.cost:.4%} as commission, for the taker's fee "
            "and the slippage. In evobt a target or another limit order pays only "
            f"{costs.maker_fee:.4%}."
        )
    if costs.has_rates:
        yield f"Holding costs: {tool} does not charge the yearly rates that evobt did."
    yield (
        f"Warm-up: trading starts after {warmup:,} bars. Averages start from other "
        "values here, and need that long to forget them."
    )
    if still := operations & _STILL:
        yield (
            f"Still prices: if nothing moves for a whole window, {' and '.join(sorted(still))} "
            "gives a number, where evobt has none and so no signal."
        )
    yield (
        "Ties: where the two sides of a comparison are equal on paper, rounding may decide it the "
        "other way."
    )
    yield f"Halts: {tool} fills orders on bars without volume, and evobt does not."
