"""The built-in strategies. They use nothing that a user's strategy cannot."""

from strategy.base import Strategy
from strategy.builtin.breakout import Breakout
from strategy.builtin.ema_cross import EmaCross
from strategy.builtin.rsi_reversion import RsiReversion
from strategy.builtin.seller_exhaustion import SellerExhaustion

DEFAULT = "seller_exhaustion"

BUILT_IN: dict[str, type[Strategy]] = {
    "seller_exhaustion": SellerExhaustion,
    "ema_cross": EmaCross,
    "rsi_reversion": RsiReversion,
    "breakout": Breakout,
}
