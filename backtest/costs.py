"""What trading costs. These are settings, never genes."""

from dataclasses import dataclass
from numbers import Real

from ohlcv.errors import InputError

BASIS_POINT = 1e-4


@dataclass(frozen=True)
class Costs:
    fee_bp: float = 5.0
    slippage_bp: float = 5.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) < 10_000:
                raise InputError(
                    f"{name} must be at least 0 and below 10000, but it is {value!r}. It counts "
                    "basis points: 5 is 0.05%."
                )

    @property
    def fee(self) -> float:
        return self.fee_bp * BASIS_POINT

    @property
    def slippage(self) -> float:
        return self.slippage_bp * BASIS_POINT
