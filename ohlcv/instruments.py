"""What a symbol is traded as: shares, lots or contracts, with the broker's terms for them."""

from dataclasses import dataclass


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
    funding: str | None = None  # a column's name
    tick: float | None = None
    slippage_ticks: float = 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the data that it reads."""
        return tuple(name for name in (self.spread, self.funding) if isinstance(name, str))
