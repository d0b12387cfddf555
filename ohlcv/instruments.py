"""What a symbol is traded as: shares, lots or contracts, with the broker's terms for them."""

from dataclasses import dataclass, fields
from decimal import Decimal
from typing import NamedTuple


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """docs/instruments.md describes the keys. Money is in the account's currency."""

    multiplier: float = 1.0
    lot: float | None = None
    margin: float | None = None
    maintenance_margin: float | None = None
    fee_per_unit: float = 0.0
    min_fee: float = 0.0
    spread: float | str = 0.0  # in price, or a column's name
    spread_unit: float | None = None  # what 1 in that column is in price
    funding: str | None = None  # a column's name
    tick: float | None = None
    slippage_ticks: float = 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the data that it reads."""
        return tuple(name for name in (self.spread, self.funding) if isinstance(name, str))

    @property
    def has_costs(self) -> bool:
        """Whether a fill pays anything on its terms."""
        return bool(self.fee_per_unit or self.min_fee or self.spread or self.slippage_ticks)

    def to_dict(self) -> dict[str, float | str]:
        """The keys that differ from their defaults."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: value for each, value in values if value != each.default}

    def describe(self) -> str:
        return ", ".join(
            f"{key} from {value!r}" if isinstance(value, str) else f"{key} {plain(value)}"
            for key, value in self.to_dict().items()
        )


class InstrumentColumns(NamedTuple):
    """The headers that any symbol's instrument reads. Another symbol need not have them."""

    spreads: tuple[str, ...] = ()
    fundings: tuple[str, ...] = ()


KEYS = tuple(each.name for each in fields(Instrument))
NO_COLUMNS = InstrumentColumns()


def plain(number: float) -> str:
    """With no exponent, as a broker writes it."""
    return format(Decimal(f"{number:.12g}"), "f")
